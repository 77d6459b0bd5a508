#include "gateway/outbound/groups.h"

#include <stdlib.h>

#include "base/invariant.h"

#define REPLAN_NS (20 * MILLISECOND_NS)

enum { BACKOFF_DOUBLINGS_MAX = 3 };

enum bundle_state { BUNDLE_MISSING, BUNDLE_ASKED, BUNDLE_PREPARED, BUNDLE_HELD };

struct bundle {
    enum bundle_state state;
    struct home home; // unless it is MISSING
    struct amounts needs;
};

struct group {
    const struct outbound_channel *channel;
    unsigned count;
    unsigned min;
    bool has_failed; // the present round
    unsigned failures;
    int64_t backoff_until_ns;
    struct bundle bundles[];
};

static struct group *groups[CHANNELS_MAX];
static struct site sites[NODES_MAX];

static const struct group_entry *entry_of(const struct outbound_channel *channel)
{
    return &control->groups.at[channel_group(&channel->key)];
}

struct home groups_home(const struct outbound_channel *channel)
{
    const struct group *group =
        channel_group(&channel->key) ? groups[entry_of(channel)->channel] : NULL;
    unsigned index = channel->key.as.work.bundle;
    bool is_held = group && index < group->count && group->bundles[index].state == BUNDLE_HELD;
    return is_held ? group->bundles[index].home : (struct home){0};
}

static void release(struct bundle *bundle)
{
    if (bundle->state == BUNDLE_MISSING)
        return;
    SEND(bundle->home.peer, release_bundle, .bundle = bundle->home.bundle);
    capacity_count(bundle->home.peer, 0, &bundle->needs, -1, -1);
    bundle->state = BUNDLE_MISSING;
}

static void release_from(struct group *group, unsigned first)
{
    for (unsigned i = first; i < group->count; i++)
        release(&group->bundles[i]);
}

static unsigned count_in(const struct group *group, enum bundle_state state)
{
    unsigned count = 0;
    for (unsigned i = 0; i < group->count; i++)
        count += group->bundles[i].state == state;
    return count;
}

// ---- Planning -----------------------------------------------------------------------------------

// With `group` NULL, as if all the nodes were empty.
static int list_sites(const struct outbound_channel *channel, const struct group *group)
{
    int count = 0;
    FOR_EACH_PEER(peer) {
        const struct view *view = &capacity_of(peer)->view;
        bool is_open = group ? peer_is_open(peer) && !capacity_is_at_cap(peer, channel->key.class,
                                                                         channel->class_hash)
                             : peer_takes_work(peer);
        struct site *site = &sites[count++];
        *site = (struct site){.node = (void *)peer,
                              .has_gpus = view->total.of[RESOURCE_GPU] > 0,
                              .is_local = peer_is_self(peer)};
        if (is_open && channels_allows(channel, peer))
            site->room = group ? view_room(view) : view->total;

        for (unsigned i = 0; group && i < group->count; i++)
            site->bundle_count +=
                group->bundles[i].state == BUNDLE_HELD && group->bundles[i].home.peer == peer;
    }
    return count;
}

bool groups_could_fit(const struct outbound_channel *channel)
{
    const struct amounts *needs[BUNDLES_MAX];
    struct site *homes[BUNDLES_MAX];
    int count = (int)MIN(entry_of(channel)->min, BUNDLES_MAX);
    for (int i = 0; i < count; i++)
        needs[i] = &entry_of(channel)->needs[i];
    return spill_place_bundles(channel->key.placement.strategy, needs, count, sites,
                               list_sites(channel, NULL), homes);
}

// Its number is never used again, and says which bundle of which channel it is.
static void prepare(struct group *group, unsigned index, const struct peer *peer)
{
    static uint64_t last_serial;
    struct bundle *bundle = &group->bundles[index];
    uint64_t number = (++last_serial * CHANNELS_MAX + group->channel->id) * BUNDLES_MAX + index;

    bundle->state = BUNDLE_ASKED;
    bundle->home = (struct home){peer, .bundle = number};
    capacity_count(peer, 0, &bundle->needs, 1, 1);
    terms_send_bundle(group->channel, &bundle->needs, bundle->home);
}

// For all that the minimum lacks, or else for the next bundle.
static void begin_round(struct group *group)
{
    const struct outbound_channel *channel = group->channel;
    unsigned missing[BUNDLES_MAX];
    const struct amounts *needs[BUNDLES_MAX];
    struct site *homes[BUNDLES_MAX];

    int count = 0;
    for (unsigned i = 0; i < group->count && (i < group->min || count == 0); i++) {
        missing[count] = i;
        needs[count] = &group->bundles[i].needs;
        count += group->bundles[i].state == BUNDLE_MISSING;
    }

    group->backoff_until_ns = now_ns + REPLAN_NS;
    if (count > 0 &&
        spill_place_bundles(channel->key.placement.strategy, needs, count, sites,
                            list_sites(channel, group), homes) &&
        channels_set_delegated(channel, true))
        for (int i = 0; i < count; i++)
            prepare(group, missing[i], homes[i]->node);
}

static void end_round(struct group *group)
{
    for (unsigned i = 0; i < group->count; i++) {
        struct bundle *bundle = &group->bundles[i];
        if (bundle->state == BUNDLE_PREPARED && group->has_failed) {
            release(bundle);
        } else if (bundle->state == BUNDLE_PREPARED) {
            bundle->state = BUNDLE_HELD;
            SEND(bundle->home.peer, commit_bundle, .bundle = bundle->home.bundle);
        }
    }

    group->failures = group->has_failed ? group->failures + 1 : 0;
    int64_t longest_us =
        (membership->heartbeat_ns << MIN(group->failures, BACKOFF_DOUBLINGS_MAX)) / MICROSECOND_NS;
    group->backoff_until_ns =
        group->has_failed ? now_ns + randombytes_uniform(longest_us) * MICROSECOND_NS : 0;
    group->has_failed = false;
    channels_wake_by(group->channel, now_ns);
}

// ---- Keeping ------------------------------------------------------------------------------------

static struct group *create(const struct outbound_channel *channel)
{
    const struct group_entry *entry = entry_of(channel);
    unsigned count = MIN(entry->count, BUNDLES_MAX);
    struct group *group = gateway_allocate(sizeof *group + count * sizeof *group->bundles);
    group->channel = channel;
    group->count = count;
    group->min = entry->min;
    for (unsigned i = 0; i < count; i++)
        group->bundles[i].needs = entry->needs[i];
    return group;
}

void groups_forget(const struct outbound_channel *channel)
{
    if (groups[channel->id])
        release_from(groups[channel->id], 0);
    free(groups[channel->id]);
    groups[channel->id] = NULL;
}

void groups_step(const struct outbound_channel *channel)
{
    struct group *group = groups[channel->id] = groups[channel->id] ?: create(channel);
    bool is_asking = count_in(group, BUNDLE_ASKED) > 0;

    if (entry_of(channel)->id == 0)
        release_from(group, 0);
    else if (!is_asking && (group->has_failed || count_in(group, BUNDLE_PREPARED) > 0))
        end_round(group);
    else if (!is_asking && now_ns >= group->backoff_until_ns && entry_of(channel)->reserved == 0 &&
             channels_entry(channel)->obstacle)
        begin_round(group);

    unsigned placed = 0;
    while (placed < group->count && group->bundles[placed].state == BUNDLE_HELD)
        placed++;
    channels_set_placed(channel, placed);

    // With nothing held or asked for, the scheduler may try again here.
    if (count_in(group, BUNDLE_MISSING) == group->count)
        channels_set_delegated(channel, false);
}

// Under preemption a group loses its surplus from the last, and its minimum whole.
static void take_away(struct group *group, unsigned index, bool was_preempted)
{
    bool was_held = group->bundles[index].state == BUNDLE_HELD;
    group->has_failed |= !was_held || was_preempted;
    if (was_held && was_preempted)
        release_from(group, index < group->min ? 0 : index);
    release(&group->bundles[index]);
    channels_touch(group->channel);
}

// The group that has this bundle on the peer, or NULL.
static struct group *find(const struct peer *peer, uint64_t number)
{
    struct group *group = groups[number / BUNDLES_MAX % CHANNELS_MAX];
    if (!group || number % BUNDLES_MAX >= group->count)
        return NULL;

    const struct bundle *bundle = &group->bundles[number % BUNDLES_MAX];
    bool is_there = bundle->home.peer == peer && bundle->home.bundle == number;
    return is_there && bundle->state != BUNDLE_MISSING ? group : NULL;
}

void groups_on_prepared(const struct peer *peer, const BundlePrepared *prepared)
{
    struct group *group = find(peer, prepared->bundle);
    if (group && group->bundles[prepared->bundle % BUNDLES_MAX].state == BUNDLE_ASKED) {
        group->bundles[prepared->bundle % BUNDLES_MAX].state = BUNDLE_PREPARED;
        channels_touch(group->channel);
    }
}

void groups_on_bundle_lost(const struct peer *peer, const BundleLost *lost)
{
    struct group *group = find(peer, lost->bundle);
    if (group)
        take_away(group, lost->bundle % BUNDLES_MAX, lost->was_preempted);
}

void groups_on_lost(const struct peer *peer)
{
    for (channel_id id = 1; id < CHANNELS_MAX; id++)
        for (unsigned i = 0; groups[id] && i < groups[id]->count; i++)
            if (find(peer, groups[id]->bundles[i].home.bundle))
                take_away(groups[id], i, false);
}

void groups_check(const struct outbound_channel *channel)
{
    const struct group *group = groups[channel->id];
    for (unsigned i = 0; group && i < group->count; i++) {
        const struct bundle *bundle = &group->bundles[i];
        INVARIANT(bundle->state == BUNDLE_MISSING || bundle->home.peer->state == PEER_MET);
    }
}
