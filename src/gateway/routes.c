#include "gateway/routes.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "gateway/actors.h"
#include "gateway/gateway.h"
#include "gateway/groups.h"
#include "gateway/terms.h"

#define STALLED_NS (20 * MILLISECOND_NS)
#define UNUSED_NS (10 * SECOND_NS)

enum { TRIP_SMOOTHING = 8 };

// ---- Counting -----------------------------------------------------------------------------------

// What is in a bundle or an actor needs nothing more of the node.
static bool takes_room(const struct route *route)
{
    const struct channel_key *key = &route->outlet->key;
    return !channel_group(key) &&
           (!channel_actor(key) || (!route->queue && !(key->kind == CHANNEL_PROXY)));
}

static void count(struct route *route, int change)
{
    static uint64_t last_turn;
    route->flight_count += change;
    unsigned slots = howmany(route->flight_count, route->depth);
    if (takes_room(route))
        view_count(&route->peer->view, &route->outlet->key.needs, change,
                   (int)(slots - route->slots));
    route->slots = slots;
    if (change > 0)
        route->peer->turn = ++last_turn;
    route->used_ns = now_ns;
}

struct usage routes_count(const struct peer *peer, const char *class_name)
{
    struct usage usage = {0};
    FOR_EACH(const struct route, route, &peer->routes, in_peer) {
        if (route->flight_count == 0 || !takes_room(route) ||
            strcmp(route->outlet->class_name, class_name) != 0)
            continue;
        usage.flights += route->flight_count;
        usage.slots += route->slots;
    }
    return usage;
}

// ---- Opening and closing ------------------------------------------------------------------------

// Whether the node has it open, or has been asked to.
static bool is_live(const struct route *route)
{
    return route->state == ROUTE_OPENING || route->state == ROUTE_OPEN;
}

bool route_is_for(const struct route *route, queue_id queue)
{
    return route->queue == queue && route->state != ROUTE_CLOSING &&
           (!queue || route->queue_serial == control->queues.at[queue].serial);
}

struct route *routes_find(const struct outlet *outlet, queue_id queue, const struct peer *peer)
{
    FOR_EACH(struct route, route, &outlet->routes, in_outlet)
        if (route->peer == peer && route_is_for(route, queue))
            return route;
    return NULL;
}

static void destroy(struct route *route)
{
    if (route->outlet->last_route == route)
        route->outlet->last_route = NULL;
    list_remove(&route->in_outlet);
    list_remove(&route->in_peer);
    free(route->reason);
    free(route);
}

// An anchor counts as a flight of its own while the node may have its actor.
static void hang_up(struct route *route)
{
    if (!is_live(route))
        return;
    SEND(route->peer, CLOSE, .number = route->number);
    if (!route->queue)
        count(route, -1);
}

void routes_close(struct route *route)
{
    hang_up(route);
    route->state = ROUTE_CLOSING;
    if (route->flight_count == 0)
        destroy(route);
}

void routes_close_all(struct outlet *outlet, bool even_barred)
{
    FOR_EACH_SAFELY(struct route, route, &outlet->routes, in_outlet)
        if (even_barred || route->state != ROUTE_BARRED)
            routes_close(route);
}

// Tasks that were sent together are refused together, and count once.
static void rest(struct route *route)
{
    route->refusals += now_ns >= route->rest_until_ns;
    route->rest_until_ns = now_ns + spill_rest_ns(route->refusals, membership->heartbeat_ns);
}

void routes_bar(struct route *route, const char *reason)
{
    if (route->state == ROUTE_CLOSING)
        return;
    if (reason && (!route->reason || strcmp(reason, route->reason) != 0))
        gateway_log("work of class \"%s\" cannot go to node \"%s\": %s", route->outlet->class_name,
                    route->peer->heartbeat->node, reason);

    hang_up(route);
    rest(route);
    route->state = ROUTE_BARRED;
    free(route->reason);
    route->reason = reason ? strdup(reason) : NULL;
}

struct route *routes_open(struct outlet *outlet, queue_id queue, queue_id model, struct home home)
{
    static uint64_t last_number;
    struct route *route = routes_find(outlet, queue, home.peer);
    if (!route) {
        route = gateway_allocate(sizeof *route);
        *route = (struct route){.outlet = outlet, .peer = home.peer, .queue = queue, .depth = 1};
        list_append(&outlet->routes, &route->in_outlet);
        list_append(&home.peer->routes, &route->in_peer);
    }

    route->number = ++last_number;
    route->guest_bundle = home.guest_bundle;
    route->used_ns = now_ns;
    route->state = ROUTE_BARRED;
    if (terms_send(route, model) < 0) {
        routes_bar(route, control->queues.at[model].live ? error_detail() : NULL);
        return route;
    }

    route->state = ROUTE_OPENING;
    route->is_fresh = true;
    if (!queue)
        count(route, 1);
    return route;
}

// Its tasks have turned out to be long, so each has a slot to itself.
static void flatten(struct route *route)
{
    route->depth = 1;
    count(route, 0);
}

void routes_review(struct outlet *outlet)
{
    uint64_t guest_bundle = groups_home(outlet).guest_bundle;
    FOR_EACH_SAFELY(struct route, route, &outlet->routes, in_outlet) {
        const struct queue_entry *queue = &control->queues.at[route->queue];
        bool is_spent = route->queue && (!queue->live || queue->serial != route->queue_serial ||
                                         queue->phase == QUEUE_SPENT);
        bool is_unused = route->flight_count == 0 && now_ns - route->used_ns > UNUSED_NS;
        if (is_spent || is_unused ||
            (!channel_actor(&outlet->key) && route->guest_bundle != guest_bundle))
            routes_close(route);
        else if (route->flight_count > 0 && route->depth > 1 &&
                 now_ns - route->used_ns > STALLED_NS + 2 * route->peer->trip_ns)
            flatten(route);
    }
}

void routes_on_news(struct peer *peer, const Letter *letter, struct body body)
{
    (void)body;
    FOR_EACH(struct route, route, &peer->routes, in_peer) {
        if (route->number != letter->number || !is_live(route))
            continue;

        if (letter->kind == LETTER__KIND__OPENED)
            route->state = ROUTE_OPEN;
        if (letter->kind == LETTER__KIND__BARRED) {
            route->lack = letter->code;
            routes_bar(route, letter->waits ? NULL : letter->text);
        }
        if (channel_actor(&route->outlet->key))
            actors_on_news(route, letter);
        return;
    }
}

static struct outlet *find_anchored(const struct peer *peer)
{
    FOR_EACH(const struct route, route, &peer->routes, in_peer)
        if (route->outlet->anchor == route)
            return route->outlet;
    return NULL;
}

void routes_lose(struct peer *peer, const char *cause)
{
    for (struct outlet *actor; (actor = find_anchored(peer));)
        actors_leave(actor, cause);
    FOR_EACH_SAFELY(struct route, route, &peer->routes, in_peer)
        routes_close(route);
}

// ---- Flights ------------------------------------------------------------------------------------

void routes_add_flight(struct route *route, struct flight *flight, bool waits)
{
    count(route, 1);
    route->is_fresh = false;
    if (waits)
        route->waiter = flight;
    route->outlet->last_route = route;
}

// The estimate falls quickly and rises slowly, so one late answer moves it little.
static void learn_trip(struct peer *peer, int64_t trip_ns)
{
    int64_t excess_ns = trip_ns - peer->trip_ns;
    if (excess_ns < 0)
        peer->trip_ns += excess_ns / 2;
    else
        peer->trip_ns += MIN(excess_ns, MAX(peer->trip_ns, MILLISECOND_NS)) / TRIP_SMOOTHING;
}

static void learn_from_result(struct route *route, const Letter *result, int64_t turnaround_ns)
{
    learn_trip(route->peer, MAX(turnaround_ns - MAX(result->stay_ns, 0), 0));
    if (result->status != WEIR_NOT_STARTED)
        route->refusals = 0;

    // A guest with streams has a queue of its own, so those that wait together start in any order.
    if (route->streams) {
        route->stay_ns = 0;
        route->depth = 1;
    } else {
        route->stay_ns = result->stay_ns;
        route->depth =
            spill_depth(route->depth, route->flight_count, result->stay_ns, route->peer->trip_ns);
    }
}

void routes_remove_flight(struct route *route, const struct flight *flight, const Letter *answer,
                          int64_t turnaround_ns)
{
    if (answer && answer->kind == LETTER__KIND__RESULT) {
        learn_from_result(route, answer, turnaround_ns);
    } else if (answer) {
        route->stay_ns = 0;
        route->depth = 1;
        rest(route);
    }

    if (route->waiter == flight)
        route->waiter = NULL;
    count(route, -1);
    if (route->state == ROUTE_CLOSING && route->flight_count == 0)
        destroy(route);
}
