#include "gateway/ways.h"

#include <stdio.h>

#include "gateway/flights.h"
#include "gateway/gateway.h"
#include "gateway/heartbeat.h"

#define OPENING_NS \
    (50 * MILLISECOND_NS) // that one node's answer is awaited before another is asked

static bool is_usable(const struct route *route)
{
    return route->state == ROUTE_OPEN && now_ns >= route->rest_until_ns &&
           !peer_is_congested(route->peer);
}

static bool has_open_slot(const struct route *route)
{
    return route->flight_count < route->slots * route->depth;
}

static bool is_at_cap(const struct outlet *outlet, const struct peer *peer)
{
    int room = heartbeat_cap_room(peer, outlet->class_name);
    return room != INT_MAX && (int)routes_count(peer, outlet->class_name).slots >= room;
}

// Sets each peer's `candidate` to its route for the queue. Returns whether one is about to open.
static bool mark_routes(const struct outlet *outlet, queue_id queue)
{
    bool is_opening = false;
    FOR_EACH_PEER(peer)
        peer->candidate = NULL;
    FOR_EACH(struct route, route, &outlet->routes, in_outlet) {
        if (!route_is_for(route, queue))
            continue;
        route->peer->candidate = route;
        is_opening |= route->state == ROUTE_OPENING && now_ns - route->used_ns < OPENING_NS;
    }
    return is_opening;
}

static struct prospect prospect_of(const struct outlet *outlet, struct peer *peer, int leeway)
{
    const struct placement *placement = &outlet->key.placement;
    const struct route *route = peer->candidate;
    return (struct prospect){
        .view = &peer->view,
        .node = peer,
        .is_local = peer == self,
        .is_preferred =
            placement->strategy == STRATEGY_PREFER &&
            placement_selects(placement->selector, peer->heartbeat->node, peer->heartbeat->labels),
        .is_at_cap = is_at_cap(outlet, peer),
        .has_open_slot = route && route->state == ROUTE_OPEN && has_open_slot(route),
        .is_expected = route && route->state == ROUTE_OPEN && route->is_fresh,
        .may_wait = leeway & MAY_WAIT &&
                    !(route && (route->waiter || (route->streams && route->flight_count > 0))),
        .leader_count = leeway & MAY_FOLLOW && route && spill_is_worth_following(route->stay_ns)
                            ? route->slots
                            : 0,
        .turn = peer->turn,
    };
}

// The routes must have been marked.
static struct choice choose(const struct outlet *outlet, int leeway, bool *is_barred)
{
    static struct prospect prospects[NODES_MAX];
    static unsigned seed;
    seed = seed ?: (unsigned)self->session;

    int count = 0;
    FOR_EACH_PEER(peer) {
        const struct route *route = peer->candidate;
        bool may_reopen = route && route->state == ROUTE_BARRED && now_ns >= route->rest_until_ns;
        *is_barred |= route && route->state == ROUTE_BARRED && route->reason;
        if (peer_is_open(peer) && outlet_allows(outlet, peer) &&
            (!route || may_reopen || is_usable(route)))
            prospects[count++] = prospect_of(outlet, peer, leeway);
    }

    const struct channel_key *key = &outlet->key;
    bool is_feasible_here = amounts_cover(&books->totals, &key->needs) &&
                            placement_allows(&key->placement, membership->node, membership->labels);
    return spill_choose(&key->needs, key->placement.strategy, is_feasible_here, prospects, count,
                        &seed);
}

static bool lacks(const struct route *route)
{
    return route && route->state == ROUTE_BARRED && route->lack;
}

struct route *ways_all_lacking(struct outlet *outlet, queue_id queue)
{
    struct route *last = NULL;
    mark_routes(outlet, queue);
    FOR_EACH_PEER(peer) {
        if (!outlet_could_use(outlet, peer))
            continue;
        if (!lacks(peer->candidate))
            return NULL;
        last = peer->candidate;
    }
    return outlet_can_stay(outlet) ? NULL : last;
}

struct way ways_choose(struct outlet *outlet, queue_id queue, int leeway)
{
    // Filling a slot needs no new choice.
    struct way way = {.route = outlet->last_route};
    if (way.route && route_is_for(way.route, queue) && is_usable(way.route) &&
        has_open_slot(way.route) && peer_is_open(way.route->peer) &&
        outlet->key.placement.strategy != STRATEGY_SPREAD)
        return way;

    way.route = NULL;
    if (mark_routes(outlet, queue)) {
        gateway_wake_by(now_ns + OPENING_NS);
        return way;
    }

    // In line on another node, a task would miss its deadline unseen.
    leeway = books->queues.at[queue].terms.deadline_ns ? 0 : leeway;
    struct choice choice = choose(outlet, leeway, &way.is_barred);
    struct route *lacking = way.is_barred ? ways_all_lacking(outlet, queue) : NULL;
    if (lacking && lacking->fails_here)
        return (struct way){.route = lacking, .is_hopeless = true};

    struct peer *peer = choice.node;
    if (peer && peer->candidate && peer->candidate->state == ROUTE_OPEN)
        return (struct way){.route = peer->candidate, .waits = choice.waits};
    if (peer && routes_open(outlet, queue, queue, (struct home){peer, 0})->state == ROUTE_BARRED)
        gateway_wake_by(now_ns);
    return way;
}

struct peer *ways_choose_for_actor(struct outlet *outlet)
{
    mark_routes(outlet, 0);
    return choose(outlet, 0, &(bool){0}).node;
}

// One more than can run, so that the next is there when one ends.
static unsigned window_at_home(const struct route *route)
{
    const struct channel_key *key = &route->outlet->key;
    const struct amounts *bundle = &books->groups.at[key->group].needs[key->bundle];
    int64_t slots = key->actor ? 1 : WORKERS_MAX;
    for (int i = RESOURCE_CPU; i < RESOURCES_MAX && !key->actor; i++)
        if (key->needs.of[i] > 0)
            slots = MIN(slots, bundle->of[i] / key->needs.of[i]);
    return slots * route->depth + 1;
}

struct way ways_to_home(struct outlet *outlet, queue_id queue, struct home home)
{
    struct route *route = routes_find(outlet, queue, home.peer);
    if (route && route->lodging != home.lodging) {
        routes_close(route);
        route = NULL;
    }

    if (!route || (route->state == ROUTE_BARRED && now_ns >= route->rest_until_ns))
        route = routes_open(outlet, queue, queue, home);
    if (is_usable(route) && peer_is_near(home.peer) && route->flight_count < window_at_home(route))
        return (struct way){.route = route, .waits = true};
    if (lacks(route))
        return (struct way){.route = route, .is_hopeless = true};
    return (struct way){.is_barred = route->state == ROUTE_BARRED};
}

void ways_recall(struct outlet *outlet, bool all)
{
    if (outlet->key.actor || outlet->key.group)
        return;

    FOR_EACH(struct route, route, &outlet->routes, in_outlet) {
        if (!route->waiter)
            continue;
        mark_routes(outlet, route->queue);
        struct peer *better = choose(outlet, 0, &(bool){0}).node;
        if (all || (better && better != route->peer))
            flights_recall(route->waiter);
    }
}

void ways_explain(struct outlet *outlet, queue_id queue, char *text, size_t size)
{
    enum { RULED_OUT, SMALL, CLOSED, REFUSING, CAPPED, FULL, ROOMY, KINDS };
    static const char *const names[KINDS] = {
        "not matching",       "too small", "silent or draining", "refusing it",
        "at the class's cap", "full",      "with room"};

    int counts[KINDS] = {0};
    const struct route *refusing = NULL;
    mark_routes(outlet, outlet->key.actor ? 0 : queue);
    FOR_EACH_PEER(peer) {
        if (peer == self || !peer_is_node(peer))
            continue;
        struct amounts room = view_room(&peer->view);
        bool refuses =
            peer->candidate && peer->candidate->state == ROUTE_BARRED && peer->candidate->reason;
        refusing = refuses ? peer->candidate : refusing;
        counts[!outlet_allows(outlet, peer)                            ? RULED_OUT
               : !amounts_cover(&peer->view.total, &outlet->key.needs) ? SMALL
               : !peer_is_open(peer)                                   ? CLOSED
               : refuses                                               ? REFUSING
               : is_at_cap(outlet, peer)                               ? CAPPED
               : !amounts_cover(&room, &outlet->key.needs)             ? FULL
                                                                       : ROOMY]++;
    }

    FILE *stream = fmemopen(text, size, "w");
    const char *separator = "other nodes: ";
    for (int kind = 0; kind < KINDS && stream; kind++) {
        if (counts[kind] > 0)
            fprintf(stream, "%s%d %s", separator, counts[kind], names[kind]);
        separator = counts[kind] > 0 ? ", " : separator;
    }
    if (stream && *separator != ',')
        fputs(gate->is_connected ? "there is no other node" : "the broker cannot be reached",
              stream);
    if (stream && refusing)
        fprintf(stream, " (\"%s\": %s)", refusing->peer->heartbeat->node, refusing->reason);
    if (stream)
        fclose(stream);
}
