#include "gateway/outbound/groups.h"

#include <sodium.h>

#include "gateway/core/gateway.h"
#include "gateway/membership/heartbeat.h"
#include "gateway/outbound/terms.h"

enum { PAUSE_DOUBLINGS_MAX = 3 };

enum bundle_state { BUNDLE_NONE, BUNDLE_ASKED, BUNDLE_PREPARED, BUNDLE_HELD };

struct away_bundle {
    enum bundle_state state;
    struct home home;
    struct amounts needs;
};

struct away_group {
    struct outbound_channel *outbound_channel;
    unsigned count;
    unsigned min;
    unsigned placed; // as the scheduler was last told
    bool has_failed; // the present round
    unsigned failures;
    int64_t pause_until_ns;
    struct away_bundle bundles[];
};

// Those whose permit the gateway has.
static struct away_group *away_groups[GROUPS_MAX];

static const struct group_entry *entry_of(const struct outbound_channel *outbound_channel)
{
    return &control->groups.at[channel_group(&outbound_channel->key)];
}

struct home groups_home(const struct outbound_channel *outbound_channel)
{
    const struct away_group *group = away_groups[channel_group(&outbound_channel->key)];
    const struct away_bundle *bundle = group && outbound_channel->key.as.work.bundle < group->count
                                           ? &group->bundles[outbound_channel->key.as.work.bundle]
                                           : NULL;
    return bundle && bundle->state == BUNDLE_HELD ? bundle->home : (struct home){0};
}

static void release(struct away_bundle *bundle)
{
    if (bundle->state == BUNDLE_NONE)
        return;
    SEND(bundle->home.peer, RELEASE, .number = bundle->home.inbound_bundle);
    view_count(&bundle->home.peer->view, &bundle->needs, -1, -1);
    bundle->state = BUNDLE_NONE;
}

static void release_from(struct away_group *group, unsigned first)
{
    for (unsigned i = first; i < group->count; i++)
        release(&group->bundles[i]);
}

static unsigned count_in(const struct away_group *group, enum bundle_state state)
{
    unsigned count = 0;
    for (unsigned i = 0; i < group->count; i++)
        count += group->bundles[i].state == state;
    return count;
}

// ---- Planning -----------------------------------------------------------------------------------

static struct site sites[NODES_MAX];

// With `group` NULL, as if all the nodes were empty.
static int list_sites(const struct outbound_channel *outbound_channel,
                      const struct away_group *group)
{
    int count = 0;
    FOR_EACH_PEER(peer) {
        bool is_open = group ? peer_is_open(peer) : peer_takes_work(peer);
        struct site *site = &sites[count];
        *site = (struct site){.node = peer,
                              .has_gpus = peer->view.total.of[RESOURCE_GPU] > 0,
                              .is_local = peer == self};
        if (is_open && outbound_channel_allows(outbound_channel, peer) &&
            (!group || heartbeat_cap_room(peer, outbound_channel->class_name) > 0))
            site->room = group ? view_room(&peer->view) : peer->view.total;

        for (unsigned i = 0; group && i < group->count; i++)
            site->bundle_count +=
                group->bundles[i].state == BUNDLE_HELD && group->bundles[i].home.peer == peer;
        count++;
    }
    return count;
}

bool groups_could_fit(const struct outbound_channel *outbound_channel)
{
    const struct amounts *needs[BUNDLES_MAX];
    struct site *homes[BUNDLES_MAX];
    int count = (int)MIN(entry_of(outbound_channel)->min, BUNDLES_MAX);
    for (int i = 0; i < count; i++)
        needs[i] = &entry_of(outbound_channel)->needs[i];
    return spill_place_bundles(outbound_channel->key.placement.strategy, needs, count, sites,
                               list_sites(outbound_channel, NULL), homes);
}

// All that the minimum lacks, or else the next bundle.
static int list_missing(struct away_group *group, struct away_bundle **missing,
                        const struct amounts **needs)
{
    int count = 0;
    for (unsigned i = 0; i < group->count && (i < group->min || count == 0); i++) {
        if (group->bundles[i].state != BUNDLE_NONE)
            continue;
        missing[count] = &group->bundles[i];
        needs[count++] = &group->bundles[i].needs;
    }
    return count;
}

static void prepare(struct away_group *group, struct away_bundle *bundle, struct peer *peer)
{
    static uint64_t last_number;
    char needs[NEEDS_TEXT_SIZE];
    Terms terms = terms_of(group->outbound_channel, &bundle->needs, needs);

    bundle->state = BUNDLE_ASKED;
    bundle->home = (struct home){peer, ++last_number};
    view_count(&peer->view, &bundle->needs, 1, 1);
    SEND(peer, PREPARE, .number = bundle->home.inbound_bundle, .terms = &terms);
}

static void begin_round(struct away_group *group)
{
    struct outbound_channel *outbound_channel = group->outbound_channel;
    struct away_bundle *missing[BUNDLES_MAX];
    const struct amounts *needs[BUNDLES_MAX];
    struct site *homes[BUNDLES_MAX];

    int count = list_missing(group, missing, needs);
    group->pause_until_ns = outbound_channel->review_ns;
    if (count == 0 || !spill_place_bundles(outbound_channel->key.placement.strategy, needs, count,
                                           sites, list_sites(outbound_channel, group), homes))
        return;

    if (outbound_channel->permits == 0)
        outbound_channel_set_quota(outbound_channel, 1, 0);
    for (int i = 0; i < count && outbound_channel->permits > 0; i++)
        prepare(group, missing[i], homes[i]->node);
    away_groups[channel_group(&outbound_channel->key)] =
        outbound_channel->permits > 0 ? group : NULL;
}

static void end_round(struct away_group *group)
{
    for (struct away_bundle *bundle = group->bundles; bundle < group->bundles + group->count;
         bundle++) {
        if (bundle->state == BUNDLE_PREPARED && group->has_failed) {
            release(bundle);
        } else if (bundle->state == BUNDLE_PREPARED) {
            bundle->state = BUNDLE_HELD;
            SEND(bundle->home.peer, COMMIT, .number = bundle->home.inbound_bundle);
        }
    }

    group->failures = group->has_failed ? group->failures + 1 : 0;
    int64_t longest_us =
        (membership->heartbeat_ns << MIN(group->failures, PAUSE_DOUBLINGS_MAX)) / MICROSECOND_NS;
    group->pause_until_ns =
        group->has_failed ? now_ns + randombytes_uniform(longest_us) * MICROSECOND_NS : 0;
    group->has_failed = false;
    gateway_wake_by(now_ns);
}

// ---- Keeping ------------------------------------------------------------------------------------

static struct away_group *create(struct outbound_channel *outbound_channel)
{
    const struct group_entry *entry = entry_of(outbound_channel);
    unsigned count = MIN(entry->count, BUNDLES_MAX);
    struct away_group *group = gateway_allocate(sizeof *group + count * sizeof *group->bundles);
    group->outbound_channel = outbound_channel;
    group->count = count;
    group->min = entry->min;
    for (unsigned i = 0; i < count; i++)
        group->bundles[i].needs = entry->needs[i];
    return group;
}

// With nothing held or asked for, the permit goes back, and the scheduler may try again here.
static void tell_scheduler(struct away_group *group)
{
    unsigned placed = 0;
    while (placed < group->count && group->bundles[placed].state == BUNDLE_HELD)
        placed++;
    if (placed != group->placed)
        outbound_channel_set_placed(group->outbound_channel, placed);
    group->placed = placed;

    if (group->outbound_channel->permits > 0 && count_in(group, BUNDLE_NONE) == group->count) {
        away_groups[channel_group(&group->outbound_channel->key)] = NULL;
        outbound_channel_set_quota(group->outbound_channel, 0, 0);
    }
}

void groups_step(struct outbound_channel *outbound_channel)
{
    if (!outbound_channel->away_group)
        outbound_channel->away_group = create(outbound_channel);

    struct away_group *group = outbound_channel->away_group;
    bool is_removed = entry_of(outbound_channel)->id == 0;
    bool is_asking = count_in(group, BUNDLE_ASKED) > 0;

    if (is_removed)
        release_from(group, 0);
    else if (!is_asking && (group->has_failed || count_in(group, BUNDLE_PREPARED) > 0))
        end_round(group);
    else if (!is_asking && now_ns >= group->pause_until_ns &&
             entry_of(outbound_channel)->reserved == 0 &&
             outbound_channel_obstacle(outbound_channel))
        begin_round(group);
    tell_scheduler(group);
}

// Under preemption a group loses its surplus from the last, and its minimum whole.
static void take_away(struct away_group *group, struct away_bundle *bundle, bool was_preempted)
{
    unsigned index = bundle - group->bundles;
    group->has_failed |= bundle->state != BUNDLE_HELD || was_preempted;
    if (bundle->state == BUNDLE_HELD && was_preempted)
        release_from(group, index < group->min ? 0 : index);
    release(bundle);
}

// With no message, the peer has been lost.
static void take_news(const struct peer *peer, const Message *message)
{
    for (uint32_t id = 1; id < control->groups.end; id++) {
        struct away_group *group = away_groups[id];
        for (unsigned i = 0; group && i < group->count; i++) {
            struct away_bundle *bundle = &group->bundles[i];
            if (bundle->state == BUNDLE_NONE || bundle->home.peer != peer ||
                (message && bundle->home.inbound_bundle != message->number))
                continue;

            if (!message || message->kind == MESSAGE__KIND__EVICTED)
                take_away(group, bundle, message && message->waits);
            else if (bundle->state == BUNDLE_ASKED)
                bundle->state = BUNDLE_PREPARED;
        }
    }
}

void groups_on_news(struct peer *peer, const Message *message, struct body body)
{
    (void)body;
    take_news(peer, message);
}

void groups_lose(struct peer *peer)
{
    take_news(peer, NULL);
}
