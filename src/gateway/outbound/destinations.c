#include "gateway/outbound/destinations.h"

#include <stdio.h>

#include "gateway/core/gateway.h"
#include "gateway/membership/heartbeat.h"
#include "gateway/outbound/tasks.h"

// How long one node's answer is awaited before another is asked.
#define OPENING_NS (50 * MILLISECOND_NS)

static bool is_usable(const struct route *route)
{
    return route->state == ROUTE_OPEN && now_ns >= route->rest_until_ns &&
           !peer_is_congested(route->peer);
}

static bool has_open_slot(const struct route *route)
{
    return route->outbound_task_count < route->slots * route->depth;
}

static bool is_at_cap(const struct outbound_channel *outbound_channel, const struct peer *peer)
{
    int room = heartbeat_cap_room(peer, outbound_channel->class_name);
    return room != INT_MAX && (int)routes_count(peer, outbound_channel->class_name).slots >= room;
}

// Sets each peer's `candidate` to its route for the queue. Returns whether one is about to open.
static bool mark_routes(const struct outbound_channel *outbound_channel, queue_id queue)
{
    bool is_opening = false;
    FOR_EACH_PEER(peer)
        peer->candidate = NULL;
    FOR_EACH(struct route, route, &outbound_channel->routes, in_outbound_channel) {
        if (!route_is_for(route, queue))
            continue;
        route->peer->candidate = route;
        is_opening |= route->state == ROUTE_OPENING && now_ns - route->used_ns < OPENING_NS;
    }
    return is_opening;
}

static struct prospect prospect_of(const struct outbound_channel *outbound_channel,
                                   struct peer *peer, int leeway)
{
    const struct placement *placement = &outbound_channel->key.placement;
    const struct route *route = peer->candidate;
    bool is_open = route && route->state == ROUTE_OPEN;
    bool is_line_taken =
        route && (route->waiter || (route->streams && route->outbound_task_count > 0));
    bool may_follow = (leeway & MAY_FOLLOW) && route && spill_is_worth_following(route->stay_ns);

    return (struct prospect){
        .view = &peer->view,
        .node = peer,
        .is_local = peer == self,
        .is_preferred =
            placement->strategy == STRATEGY_PREFER &&
            placement_selects(placement->selector, peer->heartbeat->node, peer->heartbeat->labels),
        .is_at_cap = is_at_cap(outbound_channel, peer),
        .has_open_slot = is_open && has_open_slot(route),
        .is_expected = is_open && route->is_fresh,
        .may_wait = (leeway & MAY_WAIT) && !is_line_taken,
        .leader_count = may_follow ? route->slots : 0,
        .turn = peer->turn,
    };
}

// The routes must have been marked.
static struct choice choose(const struct outbound_channel *outbound_channel, int leeway)
{
    static struct prospect prospects[NODES_MAX];
    static unsigned seed;
    seed = seed ?: (unsigned)self->session;

    int count = 0;
    FOR_EACH_PEER(peer) {
        const struct route *route = peer->candidate;
        bool may_reopen = route && route->state == ROUTE_REFUSED && now_ns >= route->rest_until_ns;
        if (peer_is_open(peer) && outbound_channel_allows(outbound_channel, peer) &&
            (!route || may_reopen || is_usable(route)))
            prospects[count++] = prospect_of(outbound_channel, peer, leeway);
    }

    const struct channel_key *key = &outbound_channel->key;
    bool is_feasible_here = amounts_cover(&control->totals, &key->needs) &&
                            placement_allows(&key->placement, membership->node, membership->labels);
    return spill_choose(&key->needs, key->placement.strategy, is_feasible_here, prospects, count,
                        &seed);
}

// Whether the node has refused the route for more than want of room.
static bool refuses(const struct route *route)
{
    return route && route->state == ROUTE_REFUSED && route->reason;
}

// The routes must have been marked.
static bool any_refuses(void)
{
    FOR_EACH_PEER(peer)
        if (refuses(peer->candidate))
            return true;
    return false;
}

static bool lacks(const struct route *route)
{
    return route && route->state == ROUTE_REFUSED && route->lack;
}

struct route *destinations_all_lacking(struct outbound_channel *outbound_channel, queue_id queue)
{
    struct route *last = NULL;
    mark_routes(outbound_channel, queue);
    FOR_EACH_PEER(peer) {
        if (!outbound_channel_could_use(outbound_channel, peer))
            continue;
        if (!lacks(peer->candidate))
            return NULL;
        last = peer->candidate;
    }
    return outbound_channel_can_stay(outbound_channel) ? NULL : last;
}

struct destination destinations_choose(struct outbound_channel *outbound_channel, queue_id queue,
                                       int leeway)
{
    // Filling a slot needs no new choice.
    struct route *last = outbound_channel->last_route;
    if (last && route_is_for(last, queue) && is_usable(last) && has_open_slot(last) &&
        peer_is_open(last->peer) && outbound_channel->key.placement.strategy != STRATEGY_SPREAD)
        return (struct destination){.route = last};

    if (mark_routes(outbound_channel, queue)) {
        gateway_wake_by(now_ns + OPENING_NS);
        return (struct destination){0};
    }

    struct choice choice = choose(outbound_channel, leeway);

    bool is_refused = any_refuses();
    struct route *lacking = is_refused ? destinations_all_lacking(outbound_channel, queue) : NULL;
    if (lacking && lacking->fails_here)
        return (struct destination){.route = lacking, .is_hopeless = true};

    struct peer *peer = choice.node;
    if (peer && peer->candidate && peer->candidate->state == ROUTE_OPEN)
        return (struct destination){.route = peer->candidate, .waits = choice.waits};
    if (peer &&
        routes_open(outbound_channel, queue, queue, (struct home){peer, 0})->state == ROUTE_REFUSED)
        gateway_wake_by(now_ns);
    return (struct destination){.is_refused = is_refused};
}

struct peer *destinations_choose_for_actor(struct outbound_channel *outbound_channel)
{
    mark_routes(outbound_channel, 0);
    return choose(outbound_channel, 0).node;
}

// One more than can run, so that the next is there when one ends.
static unsigned window_at_home(const struct route *route)
{
    const struct channel_key *key = &route->outbound_channel->key;
    const struct amounts *bundle =
        &control->groups.at[channel_group(key)].needs[key->as.work.bundle];
    int64_t slots = channel_actor(key) ? 1 : WORKERS_MAX;
    for (int i = RESOURCE_CPU; i < RESOURCES_MAX && !channel_actor(key); i++)
        if (key->needs.of[i] > 0)
            slots = MIN(slots, bundle->of[i] / key->needs.of[i]);
    return slots * route->depth + 1;
}

struct destination destinations_at_home(struct outbound_channel *outbound_channel, queue_id queue,
                                        struct home home)
{
    struct route *route = routes_find(outbound_channel, queue, home.peer);
    if (route && route->inbound_bundle != home.inbound_bundle) {
        routes_close(route);
        route = NULL;
    }

    if (!route || (route->state == ROUTE_REFUSED && now_ns >= route->rest_until_ns))
        route = routes_open(outbound_channel, queue, queue, home);
    if (is_usable(route) && peer_is_near(home.peer) &&
        route->outbound_task_count < window_at_home(route))
        return (struct destination){.route = route, .waits = true};
    if (lacks(route))
        return (struct destination){.route = route, .is_hopeless = true};
    return (struct destination){.is_refused = route->state == ROUTE_REFUSED};
}

void destinations_recall(struct outbound_channel *outbound_channel, bool all)
{
    if (channel_actor(&outbound_channel->key) || channel_group(&outbound_channel->key))
        return;

    FOR_EACH(struct route, route, &outbound_channel->routes, in_outbound_channel) {
        if (!route->waiter)
            continue;
        mark_routes(outbound_channel, route->queue);
        struct peer *better = choose(outbound_channel, 0).node;
        if (all || (better && better != route->peer))
            outbound_tasks_recall(route->waiter);
    }
}

// ---- Explaining ---------------------------------------------------------------------------------

enum standing { RULED_OUT, SMALL, CLOSED, REFUSING, CAPPED, FULL, ROOMY, STANDINGS };

static const char *const standing_names[STANDINGS] = {
    [RULED_OUT] = "not matching", [SMALL] = "too small",           [CLOSED] = "silent or draining",
    [REFUSING] = "refusing it",   [CAPPED] = "at the class's cap", [FULL] = "full",
    [ROOMY] = "with room",
};

// The routes must have been marked.
static enum standing standing_of(const struct outbound_channel *outbound_channel,
                                 const struct peer *peer)
{
    if (!outbound_channel_allows(outbound_channel, peer))
        return RULED_OUT;
    if (!amounts_cover(&peer->view.total, &outbound_channel->key.needs))
        return SMALL;
    if (!peer_is_open(peer))
        return CLOSED;
    if (refuses(peer->candidate))
        return REFUSING;
    if (is_at_cap(outbound_channel, peer))
        return CAPPED;

    struct amounts room = view_room(&peer->view);
    return amounts_cover(&room, &outbound_channel->key.needs) ? ROOMY : FULL;
}

void destinations_explain(struct outbound_channel *outbound_channel, queue_id queue, char *text,
                          size_t size)
{
    int counts[STANDINGS] = {0};
    const struct route *refusing = NULL;
    mark_routes(outbound_channel, channel_actor(&outbound_channel->key) ? 0 : queue);
    FOR_EACH_PEER(peer) {
        if (peer == self || !peer_is_node(peer))
            continue;
        counts[standing_of(outbound_channel, peer)]++;
        if (refuses(peer->candidate))
            refusing = peer->candidate;
    }

    FILE *stream = fmemopen(text, size, "w");
    if (!stream)
        return;

    bool has_begun = false;
    for (int i = 0; i < STANDINGS; i++) {
        if (counts[i] == 0)
            continue;
        fprintf(stream, "%s%d %s", has_begun ? ", " : "other nodes: ", counts[i],
                standing_names[i]);
        has_begun = true;
    }
    if (!has_begun)
        fputs(gateway_slot->is_connected ? "there is no other node"
                                         : "the broker cannot be reached",
              stream);
    if (refusing)
        fprintf(stream, " (\"%s\": %s)", refusing->peer->heartbeat->node, refusing->reason);
    fclose(stream);
}
