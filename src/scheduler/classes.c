#include "scheduler/classes.h"

#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "scheduler/catalog.h"
#include "scheduler/pool.h"
#include "shm/gateway_slot.h"
#include "shm/spans.h"

enum { KEPT_MAX = 256 };

static class_id find_class(struct control *in, const char *name)
{
    FOR_EACH_LIVE(class, in->classes)
        if (strcmp(in->classes.at[class].name, name) == 0)
            return class;

    class_id class = TABLE_VACANCY(in->classes);
    if (class) {
        struct class_entry *entry = &in->classes.at[class];
        *entry = (struct class_entry){0};
        text_copy(entry->name, sizeof entry->name, name);
        entry->cap = WEIR_NO_CAP;
        entry->client_cap = WEIR_NO_CAP;
        entry->weight = AMOUNT_ONE;
        entry->live = true;
    }
    return class;
}

void classes_found(struct control *fresh, const struct settings *given)
{
    for (size_t i = 0; i < given->class_count; i++) {
        struct class_entry *entry = &fresh->classes.at[find_class(fresh, given->classes[i].name)];
        entry->cap = given->classes[i].cap;
        entry->weight = given->classes[i].weight;
    }
}

int classes_find(const char *name, class_id *class)
{
    *class = find_class(control, name);
    control->classes.at[*class].unused_since_ns = 0;
    return *class ? 0 : error_table_full("classes", CLASSES_MAX);
}

static int lower_cap(int one, int other)
{
    return one == WEIR_NO_CAP ? other : other == WEIR_NO_CAP ? one : MIN(one, other);
}

int classes_cap(class_id class)
{
    return lower_cap(control->classes.at[class].cap, control->classes.at[class].client_cap);
}

// Tasks that left before their class had a client's cap get their permits now.
static void permit_those_away(channel_id channel)
{
    uint32_t count = 0;
    FOR_EACH_QUEUE(queue, channel)
        count += shared->gateway_slot.away[queue];
    if (!channel_actor(key_of(channel)) && count > control->channels.at[channel].outbound_quota)
        control->channels.at[channel].outbound_quota = MIN(count, OUTBOUND_MAX);
}

static int count_permits(class_id class, bool cap_is_new)
{
    int count = 0;
    FOR_EACH_LIVE(channel, control->channels) {
        const struct channel_key *key = key_of(channel);
        if (key->class != class || key->kind == CHANNEL_GROUP || (key->kind == CHANNEL_PROXY))
            continue;
        if (cap_is_new)
            permit_those_away(channel);
        count += (int)control->channels.at[channel].outbound_quota +
                 control->channels.at[channel].is_delegated;
    }
    return count;
}

void classes_announce(class_id class)
{
    int client_cap = WEIR_NO_CAP;
    FOR_EACH_LIVE(channel, control->channels) {
        if (key_of(channel)->class != class)
            continue;
        FOR_EACH_QUEUE(queue, channel) {
            const struct queue_entry *entry = &control->queues.at[queue];
            if (entry->phase != QUEUE_SPENT && entry->terms.cap > 0)
                client_cap = lower_cap(client_cap, entry->terms.cap);
        }
    }

    static_assert(WEIR_NO_CAP == POLICY_NO_CAP, "caps pass through unchanged");
    struct class_entry *entry = &control->classes.at[class];
    bool cap_is_new =
        atomic_exchange(&entry->client_cap, client_cap) == WEIR_NO_CAP && client_cap != WEIR_NO_CAP;
    int away = control_is_clustered(control) ? count_permits(class, cap_is_new) : 0;
    policy_set_class(policy, class, entry->cap, (double)entry->weight / AMOUNT_ONE);
    policy_set_client_cap(policy, class, client_cap, away);
}

int classes_set_cap(const char *name, int64_t cap)
{
    if (cap < WEIR_NO_CAP || cap > INT_MAX)
        return error_set(WEIR_EINVAL, "a cap is 0 or more, or WEIR_NO_CAP");

    class_id class;
    int error = classes_find(name, &class);
    if (error)
        return error;

    control->classes.at[class].cap = (int)cap;
    classes_announce(class);
    catalog_loosen();
    return 0;
}

void classes_count_times(worker_id worker)
{
    struct worker_entry *entry = &control->workers.at[worker];
    struct times before = entry->counted;
    entry->counted = shared->worker_slots[worker].times;
    times_add_gain(&control->classes.at[key_of(entry->channel)->class].times, &entry->counted,
                   &before);
}

struct times classes_times(class_id class)
{
    struct times times = control->classes.at[class].times;
    FOR_EACH_LIVE(worker, control->workers)
        if (key_of(control->workers.at[worker].channel)->class == class)
            times_add_gain(&times, &shared->worker_slots[worker].times,
                           &control->workers.at[worker].counted);
    return times;
}

// Returns the class that has been kept the longest for its times alone, if too many are.
static struct class_entry *sweep_once(const bool used[CLASSES_MAX])
{
    int count = 0;
    int kept_count = 0;
    struct class_entry *oldest = NULL;
    FOR_EACH_LIVE(class, control->classes) {
        struct class_entry *entry = &control->classes.at[class];
        bool is_unused = !used[class] && entry->cap == WEIR_NO_CAP && entry->weight == AMOUNT_ONE;
        entry->unused_since_ns = is_unused ? entry->unused_since_ns ?: now_ns : 0;
        entry->live = !is_unused || entry->times.runs.sum_ns > 0;

        count += entry->live;
        kept_count += entry->live && is_unused;
        if (entry->live && is_unused &&
            (!oldest || entry->unused_since_ns < oldest->unused_since_ns))
            oldest = entry;
    }
    return kept_count > KEPT_MAX || count > CLASSES_MAX - KEPT_MAX ? oldest : NULL;
}

void classes_sweep(void)
{
    bool used[CLASSES_MAX] = {0};
    FOR_EACH_LIVE(channel, control->channels)
        used[control->channels.at[channel].key.class] = true;

    for (struct class_entry *surplus; (surplus = sweep_once(used));)
        surplus->live = false;
}
