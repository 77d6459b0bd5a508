#include "gateway/outlets.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "gateway/actors.h"
#include "gateway/gateway.h"
#include "gateway/groups.h"
#include "gateway/heartbeat.h"
#include "gateway/routes.h"
#include "gateway/spill.h"
#include "shm/gateway_slot.h"

#define REVIEW_INTERVAL_NS (20 * MILLISECOND_NS)

static struct outlet *outlets[CHANNELS_MAX];

static bool is_current(const struct outlet *outlet)
{
    const struct channel_entry *entry = &control->channels.at[outlet->channel];
    return entry->live && entry->serial == outlet->serial;
}

// Permits keep a channel open, so one that has gone has no actor or bundle away; and no task,
// though an answer may be waiting for its streams.
static void drop_if_gone(channel_id channel)
{
    struct outlet *outlet = outlets[channel];
    if (!outlet || is_current(outlet) || outlet->flight_count > 0)
        return;

    routes_close_all(outlet, true);
    gateway_slot_watch(segment, channel, false);
    free(outlet->away_group);
    free(outlet);
    outlets[channel] = NULL;
}

struct outlet *outlets_get(channel_id channel)
{
    drop_if_gone(channel);
    const struct channel_entry *entry = &control->channels.at[channel];
    if (outlets[channel] || !entry->live || !placement_may_leave(&entry->key.placement))
        return outlets[channel];

    struct outlet *outlet = outlets[channel] = gateway_allocate(sizeof *outlet);
    outlet->channel = channel;
    outlet->serial = entry->serial;
    outlet->key = entry->key;
    text_copy(outlet->class_name, CLASS_NAME_SIZE, control->classes.at[outlet->key.class].name);
    list_init(&outlet->routes);
    heartbeat_follow_names();

    // The scheduler may have been replacing the entry.
    atomic_thread_fence(memory_order_acquire);
    drop_if_gone(channel);
    return outlets[channel];
}

enum obstacle_kind outlet_obstacle(const struct outlet *outlet)
{
    bool is_same = control->channels.at[outlet->channel].serial == outlet->serial;
    return is_same ? control->channels.at[outlet->channel].obstacle : OBSTACLE_NONE;
}

bool outlet_allows(const struct outlet *outlet, const struct peer *peer)
{
    const struct channel_key *key = &outlet->key;
    if (peer == self && key->kind != CHANNEL_GROUP &&
        !placement_is_by_cluster(&key->placement, membership->node, membership->labels))
        return false;
    return !*key->placement.selector ||
           placement_allows(&key->placement, peer->heartbeat->node, peer->heartbeat->labels);
}

bool outlet_could_use(const struct outlet *outlet, const struct peer *peer)
{
    return peer_takes_work(peer) && outlet_allows(outlet, peer) &&
           amounts_cover(peer == self ? &control->totals : &peer->view.total, &outlet->key.needs);
}

bool outlet_can_stay(const struct outlet *outlet)
{
    enum obstacle_kind obstacle = outlet_obstacle(outlet);
    return obstacle != OBSTACLE_INFEASIBLE && obstacle != OBSTACLE_ELSEWHERE;
}

static bool reaches(const struct outlet *outlet)
{
    if (outlet->key.kind == CHANNEL_GROUP)
        return groups_could_fit(outlet);
    if ((outlet->key.kind == CHANNEL_PROXY))
        return true;

    FOR_EACH_PEER(peer)
        if (outlet_could_use(outlet, peer))
            return true;
    return false;
}

void outlet_set_reach(struct outlet *outlet)
{
    bool is_reached = reaches(outlet);
    if (is_reached || self->heartbeat->phase != HEARTBEAT__PHASE__JOINING)
        gateway_slot_set_reach(segment, outlet->serial, is_reached);
}

void outlet_set_permits(struct outlet *outlet, uint32_t wanted, uint32_t least)
{
    uint64_t permits;
    struct request request = {.kind = outlet->key.kind == CHANNEL_TASKS ? REQUEST_SET_QUOTA
                                                                        : REQUEST_DELEGATE,
                              .subject = outlet->serial,
                              .number = wanted,
                              .least = least};
    outlet->permits = gateway_ask(&request, &permits, NULL) == 0 ? permits : 0;
}

void outlet_set_placed(const struct outlet *outlet, uint32_t count)
{
    struct request request = {.kind = REQUEST_PLACED, .subject = outlet->serial, .number = count};
    gateway_ask(&request, NULL, NULL);
}

static void tend(struct outlet *outlet, int64_t *waiting_priority)
{
    bool reviews = now_ns >= outlet->review_ns;
    if (reviews) {
        outlet->review_ns = now_ns + REVIEW_INTERVAL_NS;
        outlet_set_reach(outlet);
        routes_review(outlet);
    }

    if (outlet->key.kind == CHANNEL_GROUP) {
        groups_tend(outlet);
        return;
    }
    if (channel_actor(&outlet->key))
        actors_tend(outlet, reviews);
    if (spill_tend(outlet, reviews, outlet->key.priority < *waiting_priority))
        *waiting_priority = MAX(*waiting_priority, outlet->key.priority);
}

// Those of one priority take turns.
static int compare(const void *one, const void *other)
{
    const struct outlet *a = *(struct outlet *const *)one;
    const struct outlet *b = *(struct outlet *const *)other;
    if (a->key.priority != b->key.priority)
        return a->key.priority > b->key.priority ? -1 : 1;
    return (a->served_ns > b->served_ns) - (a->served_ns < b->served_ns);
}

void outlets_tend(void)
{
    static struct outlet *active[CHANNELS_MAX];
    size_t count = 0;

    for (channel_id channel = 1; channel < control->channels.end; channel++) {
        bool is_held_up = control->channels.at[channel].obstacle != OBSTACLE_NONE;
        struct outlet *outlet = is_held_up || outlets[channel] ? outlets_get(channel) : NULL;
        if (outlet && is_current(outlet))
            outlet->permits = control->channels.at[channel].outbound_quota +
                              control->channels.at[channel].is_delegated;
        if (outlet && (is_held_up || outlet->watches || outlet->permits || outlet->flight_count ||
                       !list_is_empty(&outlet->routes)))
            active[count++] = outlet;
    }

    if (count == 0)
        return;

    spill_measure_paces(outlets);
    qsort(active, count, sizeof(struct outlet *), compare);
    int64_t waiting_priority = INT64_MIN;
    for (size_t i = 0; i < count; i++)
        tend(active[i], &waiting_priority);
}
