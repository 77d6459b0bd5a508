#include "gateway/outbound/channels.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "gateway/core/gateway.h"
#include "gateway/membership/heartbeat.h"
#include "gateway/outbound/actors.h"
#include "gateway/outbound/groups.h"
#include "gateway/outbound/routes.h"
#include "gateway/outbound/spill.h"
#include "shm/gateway_slot.h"

#define REVIEW_INTERVAL_NS (20 * MILLISECOND_NS)

static struct outbound_channel *outbound_channels[CHANNELS_MAX];

static bool is_current(const struct outbound_channel *outbound_channel)
{
    const struct channel_entry *entry = &control->channels.at[outbound_channel->channel];
    return entry->live && entry->serial == outbound_channel->serial;
}

// Permits keep a channel open, so one that has gone has no actor or bundle away; and no task,
// though an answer may be waiting for its streams.
static void drop_if_gone(channel_id channel)
{
    struct outbound_channel *outbound_channel = outbound_channels[channel];
    if (!outbound_channel || is_current(outbound_channel) ||
        outbound_channel->outbound_task_count > 0)
        return;

    routes_close_all(outbound_channel, true);
    gateway_slot_watch(segment, channel, false);
    free(outbound_channel->away_group);
    free(outbound_channel);
    outbound_channels[channel] = NULL;
}

struct outbound_channel *outbound_channels_get(channel_id channel)
{
    drop_if_gone(channel);
    const struct channel_entry *entry = &control->channels.at[channel];
    if (outbound_channels[channel] || !entry->live || !placement_may_leave(&entry->key.placement))
        return outbound_channels[channel];

    struct outbound_channel *outbound_channel = outbound_channels[channel] =
        gateway_allocate(sizeof *outbound_channel);
    outbound_channel->channel = channel;
    outbound_channel->serial = entry->serial;
    outbound_channel->key = entry->key;
    text_copy(outbound_channel->class_name, CLASS_NAME_SIZE,
              control->classes.at[outbound_channel->key.class].name);
    list_init(&outbound_channel->routes);
    heartbeat_follow_names();

    // The scheduler may have been replacing the entry.
    atomic_thread_fence(memory_order_acquire);
    drop_if_gone(channel);
    return outbound_channels[channel];
}

enum obstacle_kind outbound_channel_obstacle(const struct outbound_channel *outbound_channel)
{
    bool is_same =
        control->channels.at[outbound_channel->channel].serial == outbound_channel->serial;
    return is_same ? control->channels.at[outbound_channel->channel].obstacle : OBSTACLE_NONE;
}

bool outbound_channel_allows(const struct outbound_channel *outbound_channel,
                             const struct peer *peer)
{
    const struct channel_key *key = &outbound_channel->key;
    if (peer == self && key->kind != CHANNEL_GROUP &&
        !placement_is_by_cluster(&key->placement, membership->node, membership->labels))
        return false;
    return !*key->placement.selector ||
           placement_allows(&key->placement, peer->heartbeat->node, peer->heartbeat->labels);
}

bool outbound_channel_could_use(const struct outbound_channel *outbound_channel,
                                const struct peer *peer)
{
    return peer_takes_work(peer) && outbound_channel_allows(outbound_channel, peer) &&
           amounts_cover(peer == self ? &control->totals : &peer->view.total,
                         &outbound_channel->key.needs);
}

bool outbound_channel_can_stay(const struct outbound_channel *outbound_channel)
{
    enum obstacle_kind obstacle = outbound_channel_obstacle(outbound_channel);
    return obstacle != OBSTACLE_INFEASIBLE && obstacle != OBSTACLE_ELSEWHERE;
}

static bool reaches(const struct outbound_channel *outbound_channel)
{
    if (outbound_channel->key.kind == CHANNEL_GROUP)
        return groups_could_fit(outbound_channel);
    if ((outbound_channel->key.kind == CHANNEL_PROXY))
        return true;

    FOR_EACH_PEER(peer)
        if (outbound_channel_could_use(outbound_channel, peer))
            return true;
    return false;
}

void outbound_channel_set_reach(struct outbound_channel *outbound_channel)
{
    bool is_reached = reaches(outbound_channel);
    if (is_reached || self->heartbeat->phase != HEARTBEAT__PHASE__JOINING)
        gateway_slot_set_reach(segment, outbound_channel->serial, is_reached);
}

void outbound_channel_set_quota(struct outbound_channel *outbound_channel, uint32_t wanted,
                                uint32_t least)
{
    uint64_t permits;
    struct request request = {
        .kind = outbound_channel->key.kind == CHANNEL_TASKS ? REQUEST_SET_QUOTA : REQUEST_DELEGATE,
        .subject = outbound_channel->serial,
        .number = wanted,
        .least = least};
    outbound_channel->permits = gateway_ask(&request, &permits, NULL) == 0 ? permits : 0;
}

void outbound_channel_set_placed(const struct outbound_channel *outbound_channel, uint32_t count)
{
    struct request request = {
        .kind = REQUEST_PLACED, .subject = outbound_channel->serial, .number = count};
    gateway_ask(&request, NULL, NULL);
}

static void step(struct outbound_channel *outbound_channel, int64_t *waiting_priority)
{
    bool reviews = now_ns >= outbound_channel->review_ns;
    if (reviews) {
        outbound_channel->review_ns = now_ns + REVIEW_INTERVAL_NS;
        outbound_channel_set_reach(outbound_channel);
        routes_review(outbound_channel);
    }

    if (outbound_channel->key.kind == CHANNEL_GROUP) {
        groups_step(outbound_channel);
        return;
    }
    if (channel_actor(&outbound_channel->key))
        actors_step(outbound_channel, reviews);
    if (spill_step(outbound_channel, reviews, outbound_channel->key.priority < *waiting_priority))
        *waiting_priority = MAX(*waiting_priority, outbound_channel->key.priority);
}

// Those of one priority take turns.
static int compare(const void *one, const void *other)
{
    const struct outbound_channel *a = *(struct outbound_channel *const *)one;
    const struct outbound_channel *b = *(struct outbound_channel *const *)other;
    if (a->key.priority != b->key.priority)
        return a->key.priority > b->key.priority ? -1 : 1;
    return (a->served_ns > b->served_ns) - (a->served_ns < b->served_ns);
}

void outbound_channels_step(void)
{
    static struct outbound_channel *active[CHANNELS_MAX];
    size_t count = 0;

    for (channel_id channel = 1; channel < control->channels.end; channel++) {
        bool is_held_up = control->channels.at[channel].obstacle != OBSTACLE_NONE;
        struct outbound_channel *outbound_channel =
            is_held_up || outbound_channels[channel] ? outbound_channels_get(channel) : NULL;
        if (outbound_channel && is_current(outbound_channel))
            outbound_channel->permits = control->channels.at[channel].outbound_quota +
                                        control->channels.at[channel].is_delegated;
        if (outbound_channel &&
            (is_held_up || outbound_channel->watches || outbound_channel->permits ||
             outbound_channel->outbound_task_count || !list_is_empty(&outbound_channel->routes)))
            active[count++] = outbound_channel;
    }

    if (count == 0)
        return;

    spill_measure_paces(outbound_channels);
    qsort(active, count, sizeof(struct outbound_channel *), compare);
    int64_t waiting_priority = INT64_MIN;
    for (size_t i = 0; i < count; i++)
        step(active[i], &waiting_priority);
}
