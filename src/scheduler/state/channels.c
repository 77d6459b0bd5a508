#include "scheduler/state/channels.h"

#include <string.h>

#include "base/invariant.h"
#include "base/list.h"
#include "scheduler/state/actors.h"
#include "scheduler/state/classes.h"
#include "scheduler/state/counters.h"
#include "scheduler/state/dirty.h"
#include "scheduler/state/pool_lanes.h"
#include "scheduler/state/table.h"

static int compare_keys(const void *one, const void *other)
{
    return memcmp(one, other, sizeof(struct channel_key));
}

static struct channel_table *table;
static const struct group_table *groups;
static struct policy *policy;
static struct id_set live;
static struct index by_key = {.compare = compare_keys};

channel_id channels_of_group(channel_id channel)
{
    return groups->at[channel_group(channels_key(channel))].channel;
}

// A proxy's actor counts in the pool that it belongs to, and a group's bundles under no cap.
int channels_outbound(channel_id channel)
{
    const struct channel_entry *entry = &table->at[channel];
    return entry->key.kind == CHANNEL_ACTOR ? entry->is_delegated : (int)entry->outbound_quota;
}

static void tell_policy(channel_id channel)
{
    const struct channel_key *key = channels_key(channel);
    struct channel_terms terms = {
        .class = key->class,
        .priority = key->priority,
        .preemptible = key->preemptible,
        .is_inbound = key->placement.is_inbound,
        .needs = key->needs,
    };

    if (key->kind == CHANNEL_GROUP) {
        const struct group_entry *group = &groups->at[key->as.group];
        if (!policy_open_group(policy, channel, &terms, group->needs, group->count, group->min))
            must_have(NULL);
        return;
    }

    terms.nested = key->as.work.depth > 0;
    terms.is_actor = key->kind != CHANNEL_TASKS;
    terms.group = channels_of_group(channel);
    terms.bundle = key->as.work.bundle;
    policy_open_channel(policy, channel, &terms);
}

static void take_in(channel_id channel)
{
    id_set_add(&live, channel);
    index_add(&by_key, channels_key(channel));
    tell_policy(channel);
    classes_add_outbound(channels_key(channel)->class, channels_outbound(channel));
    pool_lanes_open(channel);
    dirty_mark_channel(channel);
}

void channels_start(struct channel_table *given, const struct group_table *of_groups,
                    struct policy *told)
{
    table = given;
    groups = of_groups;
    policy = told;

    // Groups come before the channels in their bundles. The last scheduler may have died before it
    // committed a group, or before it dropped the channel of one that it had freed.
    FOR_EACH_CHANNEL(channel) {
        if (channels_is_group(channel) && groups->at[channels_key(channel)->as.group].live)
            take_in(channel);
        else if (channels_is_group(channel))
            table->at[channel].live = false;
    }
    FOR_EACH_CHANNEL(channel)
        if (!channels_is_group(channel))
            take_in(channel);
}

int channels_find(const struct channel_key *key, channel_id *channel)
{
    const struct channel_key *known = index_find(&by_key, key);
    *channel = known ? LIST_OWNER(known, struct channel_entry, key) - table->at
                     : TABLE_VACANCY(table, &live);
    if (known)
        return 0;
    if (!*channel)
        return error_table_full("different kinds of queue", CHANNELS_MAX);

    struct channel_entry *entry = &table->at[*channel];
    entry->serial = counters_next_serial() * CHANNELS_MAX + *channel;
    entry->key = *key;
    entry->obstacle = OBSTACLE_NONE;
    entry->placed = 0;
    entry->is_delegated = false;
    entry->outbound_quota = 0;
    entry->live = true;
    take_in(*channel);
    return 0;
}

int channels_find_serial(uint64_t serial, channel_id *channel)
{
    *channel = serial % CHANNELS_MAX;
    const struct channel_entry *entry = &table->at[*channel];
    return entry->live && entry->serial == serial ? 0 : error_set(WEIR_ENOENT, "it has closed");
}

static void note_outbound(channel_id channel, int before)
{
    classes_add_outbound(channels_key(channel)->class, channels_outbound(channel) - before);
    dirty_mark_channel(channel);
}

void channels_set_quota(channel_id channel, uint32_t quota)
{
    int before = channels_outbound(channel);
    table->at[channel].outbound_quota = quota;
    note_outbound(channel, before);
}

void channels_set_delegated(channel_id channel, bool is_delegated)
{
    int before = channels_outbound(channel);
    table->at[channel].is_delegated = is_delegated;
    note_outbound(channel, before);
    if (channels_is_group(channel))
        channels_mark_group(channels_key(channel)->as.group);
}

void channels_set_placed(channel_id channel, uint32_t placed)
{
    table->at[channel].placed = placed;
    dirty_mark_channel(channel);
}

void channels_set_obstacle(channel_id channel, enum obstacle_kind obstacle)
{
    table->at[channel].obstacle = obstacle;
}

void channels_mark_group(group_id group)
{
    FOR_EACH_CHANNEL(channel)
        if (channel_group(channels_key(channel)) == group)
            dirty_mark_channel(channel);
}

void channels_drop(channel_id channel)
{
    table->at[channel].live = false;
    id_set_remove(&live, channel);
    index_remove(&by_key, channels_key(channel));
    pool_lanes_close(channel);
    policy_close_channel(policy, channel);
}

static void check_channel(channel_id channel)
{
    const struct channel_entry *entry = &table->at[channel];
    const struct channel_key *key = &entry->key;
    group_id group = channel_group(key);

    INVARIANT(entry->serial % CHANNELS_MAX == channel && classes_at(key->class)->live);
    INVARIANT(!group || (groups->at[group].live && table->at[channels_of_group(channel)].live));
    INVARIANT((key->kind == CHANNEL_GROUP) == (channels_of_group(channel) == channel));
    INVARIANT(key->kind == CHANNEL_TASKS ? !entry->is_delegated : entry->outbound_quota == 0);
    INVARIANT(key->kind == CHANNEL_TASKS || key->kind == CHANNEL_GROUP ||
              actors_at(key->as.work.actor)->live);
}

void channels_check(void)
{
    int outbound_counts[CLASSES_MAX] = {0};
    for (channel_id channel = 1; channel < table->end; channel++) {
        INVARIANT(table->at[channel].live == id_set_has(&live, channel));
        if (table->at[channel].live) {
            check_channel(channel);
            outbound_counts[channels_key(channel)->class] += channels_outbound(channel);
        }
    }
    FOR_EACH_CLASS(class)
        INVARIANT(classes_outbound(class) == outbound_counts[class]);
}
