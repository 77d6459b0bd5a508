#include "scheduler/state/groups.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/fault.h"
#include "base/file.h"
#include "base/invariant.h"
#include "scheduler/state/channels.h"
#include "scheduler/state/classes.h"
#include "scheduler/state/counters.h"
#include "scheduler/state/dirty.h"
#include "scheduler/state/table.h"
#include "scheduler/state/totals.h"
#include "shm/accounting.h"

static struct group_table *table;
static struct policy *policy;
static struct id_set live;

void groups_start(struct group_table *given, struct policy *told)
{
    table = given;
    policy = told;

    FOR_EACH_GROUP(group) {
        struct group_entry *entry = &table->at[group];
        id_set_add(&live, group);
        entry->kept = entry->id ? MIN(entry->kept, entry->reserved) : 0;
        for (uint32_t i = 0; i < entry->reserved; i++)
            policy_bundle_reserved(policy, entry->channel, entry->devices[i], now_ns);
        policy_group_shrinks(policy, entry->channel, entry->kept);
    }
}

static int read_bundles(int fd, struct group_entry *entry)
{
    size_t size;
    char *bytes = file_load(fd, (BUNDLES_MAX + 1) * (NEEDS_TEXT_SIZE + 1), &size);
    if (!bytes)
        return error_system("cannot read the bundles");

    int error = size > 0 ? 0 : error_set(WEIR_EINVAL, "a group needs at least one bundle");
    entry->count = 0;
    for (const char *text = bytes; !error && text < bytes + size; text += strlen(text) + 1)
        error = entry->count < BUNDLES_MAX
                    ? totals_read_needs(text, &entry->needs[entry->count++])
                    : error_set(WEIR_ELIMIT, "a group can have at most %d bundles", BUNDLES_MAX);

    free(bytes);
    return error;
}

static int enter_channel(group_id group, const struct request *request)
{
    struct channel_key key;
    memset(&key, 0, sizeof key);
    key.kind = CHANNEL_GROUP;
    key.as.group = group;
    key.priority = request->channel_options.priority;
    key.preemptible = request->channel_options.preemptible != 0;
    key.placement = request->channel_options.placement;

    // The needs are only there to keep the resources' names in use.
    struct group_entry *entry = &table->at[group];
    for (uint32_t i = 0; i < entry->count; i++)
        for (int resource = 0; resource < RESOURCES_MAX; resource++)
            key.needs.of[resource] |= entry->needs[i].of[resource] > 0;

    return classes_find(request->name, &key.class) ?: channels_find(&key, &entry->channel);
}

static int enter_group(client_id client, const struct request *request, int bundles, group_id group)
{
    struct group_entry *entry = &table->at[group];
    int error = read_bundles(bundles, entry);
    if (error)
        return error;
    if (request->number < 0 || request->number > entry->count)
        return error_set(WEIR_EINVAL, "a minimum of %" PRId64 " is not possible with %u bundles",
                         request->number, entry->count);

    entry->client = client;
    entry->request = request->serial;
    entry->opened_ns = now_ns;
    entry->min = request->number ?: entry->count;
    entry->reserved = entry->kept = 0;
    error = enter_channel(group, request);
    if (error)
        return error;

    entry->id = counters_next_serial() * GROUPS_MAX + group;
    entry->live = true;
    id_set_add(&live, group);
    return 0;
}

int groups_open(client_id client, const struct request *request, int bundles, weir_group *id)
{
    FOR_EACH_GROUP(known) {
        *id = table->at[known].id;
        if (table->at[known].client == client && table->at[known].request == request->serial)
            return 0;
    }

    group_id group = TABLE_VACANCY(table, &live);
    int error = group ? enter_group(client, request, bundles, group)
                      : error_table_full("groups", GROUPS_MAX);
    *id = table->at[group].id;
    return error;
}

int groups_find_bundle(weir_group id, int bundle, struct channel_key *key)
{
    const struct group_entry *entry = accounting_find_group(segment->control, id);
    if (!entry)
        return WEIR_ENOENT;
    if (bundle < 0 || (uint32_t)bundle >= entry->count)
        return error_set(WEIR_EINVAL, "the group has no bundle %d; it has 0 to %u", bundle,
                         entry->count - 1);

    if (!amounts_cover(&entry->needs[bundle], &key->needs)) {
        char text[NEEDS_TEXT_SIZE / 2];
        struct resource_list has = accounting_name(segment->control, &entry->needs[bundle]);
        return error_set(WEIR_EINVAL, "the queue needs more than its bundle has, which is %s",
                         resources_format(&has, text, sizeof text));
    }

    key->as.work.group = id % GROUPS_MAX;
    key->as.work.bundle = bundle;
    key->placement = channels_key(entry->channel)->placement;
    return 0;
}

void groups_reserve(group_id group)
{
    struct group_entry *entry = &table->at[group];
    uint32_t first = entry->reserved;
    uint32_t end = first + policy_place(policy, entry->channel, 0, &entry->devices[first]);

    entry->kept = end;
    entry->reserved = end;
    FAULT_POINT(bundles_reserved);

    for (uint32_t i = first; i < end; i++)
        policy_bundle_reserved(policy, entry->channel, entry->devices[i], now_ns);
    dirty_mark_channel(entry->channel);
}

void groups_shrink(group_id group, unsigned kept)
{
    struct group_entry *entry = &table->at[group];
    entry->kept = MIN(entry->kept, kept);
    FAULT_POINT(group_shrinking);

    policy_group_shrinks(policy, entry->channel, kept);
    dirty_mark_channel(entry->channel);
}

void groups_free_bundles(group_id group, uint32_t end)
{
    struct group_entry *entry = &table->at[group];
    for (; entry->reserved > end; entry->reserved--)
        policy_bundle_freed(policy, entry->channel, now_ns);
    dirty_mark(DIRTY_ACTIVITY);
}

void groups_remove(weir_group id)
{
    if (!accounting_find_group(segment->control, id))
        return;

    group_id group = id % GROUPS_MAX;
    table->at[group].id = 0;
    groups_shrink(group, 0);
    channels_mark_group(group);
}

void groups_remove_all(client_id client)
{
    FOR_EACH_GROUP(group)
        if (table->at[group].client == client)
            groups_remove(table->at[group].id);
}

void groups_drop_if_removed(group_id group)
{
    struct group_entry *entry = &table->at[group];
    if (entry->id || entry->reserved > 0)
        return;

    entry->live = false;
    id_set_remove(&live, group);
    channels_drop(entry->channel);
}

void groups_check(void)
{
    FOR_EACH_GROUP(group) {
        const struct group_entry *entry = &table->at[group];
        INVARIANT(id_set_has(&live, group) && channels_at(entry->channel)->live);
        INVARIANT(channels_key(entry->channel)->as.group == group);
        INVARIANT(entry->kept <= entry->reserved && entry->reserved <= entry->count);
        INVARIANT(entry->id ? entry->id % GROUPS_MAX == group : entry->kept == 0);
    }
}
