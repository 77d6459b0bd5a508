#include "scheduler/state/classes.h"

#include <stdlib.h>
#include <string.h>

#include "base/invariant.h"
#include "base/list.h"
#include "base/text.h"
#include "scheduler/state/dirty.h"
#include "scheduler/state/journal.h"
#include "scheduler/state/table.h"
#include "shm/spans.h"

enum { KEPT_MAX = 256 };

static_assert(WEIR_NO_CAP == POLICY_NO_CAP, "caps pass through unchanged");

static int compare_names(const void *one, const void *other)
{
    return strcmp(one, other);
}

static struct class_table *table;
static struct policy *policy;
static struct id_set live;
static struct index by_name = {.compare = compare_names};
static int outbound_counts[CLASSES_MAX];

static void tell_policy_of_client_cap(class_id class)
{
    policy_set_client_cap(policy, class, table->at[class].client_cap, outbound_counts[class]);
}

static void tell_policy_of_cap(class_id class)
{
    const struct class_entry *entry = &table->at[class];
    policy_set_class(policy, class, entry->cap, (double)entry->weight / AMOUNT_ONE);
}

static void take_in(class_id class)
{
    id_set_add(&live, class);
    index_add(&by_name, table->at[class].name);
    tell_policy_of_cap(class);
    tell_policy_of_client_cap(class);
}

int classes_find(const char *name, class_id *class)
{
    const char *known = index_find(&by_name, name);
    *class = known ? LIST_OWNER(known, struct class_entry, name) - table->at
                   : TABLE_VACANCY(table, &live);
    if (!*class)
        return error_table_full("classes", CLASSES_MAX);

    struct class_entry *entry = &table->at[*class];
    entry->unused_since_ns = 0;
    if (known)
        return 0;

    *entry =
        (struct class_entry){.cap = WEIR_NO_CAP, .client_cap = WEIR_NO_CAP, .weight = AMOUNT_ONE};
    text_copy(entry->name, sizeof entry->name, name);
    entry->live = true;
    take_in(*class);
    return 0;
}

void classes_start(struct class_table *given, struct policy *told)
{
    table = given;
    policy = told;
    FOR_EACH_CLASS(class)
        take_in(class);

    for (size_t i = 0; !table->has_settings && i < settings->class_count; i++) {
        class_id class;
        if (classes_find(settings->classes[i].name, &class) < 0)
            break;

        table->at[class].cap = settings->classes[i].cap;
        table->at[class].weight = settings->classes[i].weight;
        tell_policy_of_cap(class);
    }
    table->has_settings = true;
}

int classes_set_cap(const char *name, int64_t cap)
{
    if (cap < WEIR_NO_CAP || cap > INT_MAX)
        return error_set(WEIR_EINVAL, "a cap is 0 or more, or WEIR_NO_CAP");

    class_id class;
    int error = classes_find(name, &class);
    if (error)
        return error;

    table->at[class].cap = (int)cap;
    tell_policy_of_cap(class);
    journal_note_limits();
    dirty_mark(DIRTY_ACTIVITY);
    return 0;
}

void classes_set_client_cap(class_id class, int cap)
{
    if (atomic_exchange(&table->at[class].client_cap, cap) != cap)
        tell_policy_of_client_cap(class);
}

int classes_cap(class_id class)
{
    int one = table->at[class].cap;
    int other = table->at[class].client_cap;
    return one == WEIR_NO_CAP ? other : other == WEIR_NO_CAP ? one : MIN(one, other);
}

void classes_add_outbound(class_id class, int change)
{
    outbound_counts[class] += change;
    if (change)
        tell_policy_of_client_cap(class);
}

int classes_outbound(class_id class)
{
    return outbound_counts[class];
}

void classes_add_times(class_id class, const struct times *now, const struct times *before)
{
    times_add_gain(&table->at[class].times, now, before);
}

static void drop(class_id class)
{
    table->at[class].live = false;
    id_set_remove(&live, class);
    index_remove(&by_name, table->at[class].name);
}

static int longest_unused_first(const void *one, const void *other)
{
    return COMPARE_NUMBERS(table->at[*(const class_id *)one].unused_since_ns,
                           table->at[*(const class_id *)other].unused_since_ns);
}

void classes_sweep(const struct id_set *in_use)
{
    class_id kept[CLASSES_MAX];
    int kept_count = 0;

    FOR_EACH_CLASS(class) {
        struct class_entry *entry = &table->at[class];
        if (id_set_has(in_use, class) || entry->cap != WEIR_NO_CAP || entry->weight != AMOUNT_ONE)
            continue;

        entry->unused_since_ns = entry->unused_since_ns ?: now_ns;
        if (entry->times.runs.sum_ns > 0)
            kept[kept_count++] = class;
        else
            drop(class);
    }

    int surplus = MAX(kept_count - KEPT_MAX, (int)live.count - (CLASSES_MAX - KEPT_MAX));
    if (surplus > 0)
        qsort(kept, kept_count, sizeof *kept, longest_unused_first);
    for (int i = 0; i < MIN(surplus, kept_count); i++)
        drop(kept[i]);
}

void classes_check(void)
{
    for (class_id class = 1; class < table->end; class ++) {
        INVARIANT(table->at[class].live == id_set_has(&live, class));
        INVARIANT(table->at[class].live || outbound_counts[class] == 0);
    }
}
