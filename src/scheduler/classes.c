#include "scheduler/classes.h"

#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "scheduler/catalog.h"
#include "scheduler/pool.h"

static class_id find_class(struct books *in, const char *name)
{
    FOR_EACH_LIVE(class, in->classes)
        if (strcmp(in->classes.at[class].name, name) == 0)
            return class;

    class_id class = TABLE_VACANCY(in->classes);
    if (class) {
        struct class_entry *entry = &in->classes.at[class];
        text_copy(entry->name, sizeof entry->name, name);
        entry->cap = entry->client_cap = WEIR_NO_CAP;
        entry->weight = AMOUNT_ONE;
        entry->live = true;
    }
    return class;
}

void classes_found(struct books *fresh, const struct settings *given)
{
    for (size_t i = 0; i < given->class_count; i++) {
        struct class_entry *entry = &fresh->classes.at[find_class(fresh, given->classes[i].name)];
        entry->cap = given->classes[i].cap;
        entry->weight = given->classes[i].weight;
    }
}

int classes_find(const char *name, class_id *class)
{
    *class = find_class(books, name);
    return *class ? 0 : error_table_full("classes", CLASSES_MAX);
}

static int lower_cap(int one, int other)
{
    return one == WEIR_NO_CAP ? other : other == WEIR_NO_CAP ? one : MIN(one, other);
}

int classes_cap(class_id class)
{
    return lower_cap(books->classes.at[class].cap, books->classes.at[class].client_cap);
}

void classes_announce(class_id class)
{
    int client_cap = WEIR_NO_CAP;
    int away = 0;
    FOR_EACH_LIVE(channel, books->channels) {
        const struct channel_key *key = key_of(channel);
        if (key->class != class)
            continue;

        if (key->identity && !books->actors.at[key->actor].is_proxy)
            away += books->channels.at[channel].permits;
        FOR_EACH_QUEUE(queue, channel) {
            const struct queue_entry *entry = &books->queues.at[queue];
            if (entry->phase != QUEUE_SPENT && entry->terms.cap > 0)
                client_cap = lower_cap(client_cap, entry->terms.cap);
        }
    }

    static_assert(WEIR_NO_CAP == POLICY_NO_CAP, "caps pass through unchanged");
    struct class_entry *entry = &books->classes.at[class];
    entry->client_cap = client_cap;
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

    books->classes.at[class].cap = (int)cap;
    classes_announce(class);
    catalog_loosen();
    return 0;
}

void classes_sweep(void)
{
    bool used[CLASSES_MAX] = {0};
    FOR_EACH_LIVE(channel, books->channels)
        used[books->channels.at[channel].key.class] = true;

    FOR_EACH_LIVE(class, books->classes) {
        struct class_entry *entry = &books->classes.at[class];
        if (!used[class] && entry->cap == WEIR_NO_CAP && entry->weight == AMOUNT_ONE)
            entry->live = false;
    }
}
