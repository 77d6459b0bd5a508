#include "scheduler/groups.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/fault.h"
#include "base/file.h"
#include "scheduler/catalog.h"
#include "scheduler/classes.h"
#include "scheduler/demand.h"
#include "scheduler/leases.h"
#include "scheduler/pool.h"
#include "scheduler/totals.h"
#include "shm/accounting.h"
#include "shm/eventcount.h"
#include "shm/task.h"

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

static int enter_group(client_id client, const struct request *request, int bundles, group_id group)
{
    struct group_entry *entry = &control->groups.at[group];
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
    entry->id = 0;

    // The needs are only there to keep the resources' names in use.
    struct channel_key key = {
        .priority = request->channel_options.priority,
        .preemptible = request->channel_options.preemptible != 0,
        .kind = CHANNEL_GROUP,
        .as.group = group,
        .placement = request->channel_options.placement,
    };
    for (uint32_t i = 0; i < entry->count; i++)
        for (int resource = 0; resource < RESOURCES_MAX; resource++)
            key.needs.of[resource] |= entry->needs[i].of[resource] > 0;

    error = classes_find(request->name, &key.class) ?: catalog_find_channel(&key, &entry->channel);
    if (error)
        return error;

    entry->id = ++control->last_serial * GROUPS_MAX + group;
    entry->live = true;
    return 0;
}

int groups_open(client_id client, const struct request *request, int bundles, weir_group *id)
{
    FOR_EACH_LIVE(known, control->groups) {
        *id = control->groups.at[known].id;
        if (control->groups.at[known].client == client &&
            control->groups.at[known].request == request->serial)
            return 0;
    }

    // A channel that a dead scheduler made for an entry that it never committed must go first.
    catalog_loosen();
    catalog_sweep();
    group_id group = TABLE_VACANCY(control->groups);
    int error = group ? enter_group(client, request, bundles, group)
                      : error_table_full("groups", GROUPS_MAX);

    *id = control->groups.at[group].id;
    catalog_loosen();
    pool_stir();
    return error;
}

void groups_announce(group_id group, channel_id channel, const struct channel_terms *terms)
{
    struct group_entry *entry = &control->groups.at[group];
    entry->channel = channel;
    if (!policy_open_group(policy, channel, terms, entry->needs, entry->count, entry->min))
        abort();

    entry->kept = entry->id ? MIN(entry->kept, entry->reserved) : 0;
    for (uint32_t i = 0; i < entry->reserved; i++)
        policy_bundle_reserved(policy, channel, entry->devices[i], now_ns);
    policy_group_shrinks(policy, channel, entry->kept);
}

int groups_find_bundle(weir_group id, int bundle, struct channel_key *key)
{
    const struct group_entry *entry = accounting_find_group(control, id);
    if (!entry)
        return WEIR_ENOENT;
    if (bundle < 0 || (uint32_t)bundle >= entry->count)
        return error_set(WEIR_EINVAL, "the group has no bundle %d; it has 0 to %u", bundle,
                         entry->count - 1);

    if (!amounts_cover(&entry->needs[bundle], &key->needs)) {
        char text[NEEDS_TEXT_SIZE / 2];
        struct resource_list has = accounting_name(control, &entry->needs[bundle]);
        return error_set(WEIR_EINVAL, "the queue needs more than its bundle has, which is %s",
                         resources_format(&has, text, sizeof text));
    }

    key->as.work.group = id % GROUPS_MAX;
    key->as.work.bundle = bundle;
    key->placement = key_of(entry->channel)->placement;
    return 0;
}

void groups_reserve(channel_id channel)
{
    struct group_entry *entry = &control->groups.at[channel_group(key_of(channel))];
    uint32_t first = entry->reserved;
    uint32_t end = first + policy_place(policy, channel, 0, &entry->devices[first]);

    entry->kept = end;
    entry->reserved = end;
    FAULT_POINT(bundles_reserved);

    for (uint32_t i = first; i < end; i++)
        policy_bundle_reserved(policy, channel, entry->devices[i], now_ns);
    demand_touch(channel);
}

void groups_shrink(channel_id channel, unsigned kept)
{
    struct group_entry *entry = &control->groups.at[channel_group(key_of(channel))];
    entry->kept = MIN(entry->kept, kept);
    FAULT_POINT(group_shrinking);

    policy_group_shrinks(policy, channel, kept);
    demand_touch(channel);
    pool_stir();
}

void groups_remove(weir_group id)
{
    struct group_entry *entry = accounting_find_group(control, id);
    if (!entry)
        return;

    entry->id = 0;
    groups_shrink(entry->channel, 0);
    FOR_EACH_LIVE(channel, control->channels)
        if (channel_group(key_of(channel)) == id % GROUPS_MAX)
            demand_touch(channel);
}

void groups_remove_all(client_id client)
{
    FOR_EACH_LIVE(group, control->groups)
        if (control->groups.at[group].client == client)
            groups_remove(control->groups.at[group].id);
}

// Returns how many of the first bundles it takes to include every lease that is left.
static uint32_t evict_leases(group_id group)
{
    const struct group_entry *entry = &control->groups.at[group];
    uint32_t end = entry->kept;

    FOR_EACH_LIVE(worker, control->workers) {
        const struct channel_key *key = key_of(control->workers.at[worker].channel);
        if (!control->workers.at[worker].channel || channel_group(key) != group ||
            key->as.work.bundle < entry->kept)
            continue;

        leases_evict(worker, entry->id ? STATUS_PREEMPTED : WEIR_CANCELLED);
        if (control->workers.at[worker].channel)
            end = MAX(end, key->as.work.bundle + 1U);
    }
    return end;
}

bool groups_settle(group_id group)
{
    struct group_entry *entry = &control->groups.at[group];
    if (entry->kept < entry->reserved) {
        for (uint32_t end = evict_leases(group); entry->reserved > end; entry->reserved--)
            policy_bundle_freed(policy, entry->channel, now_ns);
        catalog_loosen();
    }

    eventcount_notify(&shared->group_eventcount);
    return entry->live && entry->id && entry->kept == entry->reserved &&
           entry->reserved < entry->count;
}

bool groups_vacate(group_id group)
{
    struct group_entry *entry = &control->groups.at[group];
    if (entry->live && (entry->id || entry->reserved > 0))
        return false;

    entry->live = false;
    return true;
}
