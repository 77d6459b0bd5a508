#include "gateway/outbound/routes.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "gateway/core/gateway.h"
#include "gateway/outbound/actors.h"
#include "gateway/outbound/groups.h"
#include "gateway/outbound/terms.h"

#define STALLED_NS (20 * MILLISECOND_NS)
#define UNUSED_NS (10 * SECOND_NS)

enum { TRIP_SMOOTHING = 8 };

// ---- Counting -----------------------------------------------------------------------------------

// What is in a bundle or an actor needs nothing more of the node.
static bool takes_room(const struct route *route)
{
    const struct channel_key *key = &route->outbound_channel->key;
    return !channel_group(key) &&
           (!channel_actor(key) || (!route->queue && !(key->kind == CHANNEL_PROXY)));
}

static void count(struct route *route, int change)
{
    static uint64_t last_turn;
    route->outbound_task_count += change;
    unsigned slots = howmany(route->outbound_task_count, route->depth);
    if (takes_room(route))
        view_count(&route->peer->view, &route->outbound_channel->key.needs, change,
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
        if (route->outbound_task_count == 0 || !takes_room(route) ||
            strcmp(route->outbound_channel->class_name, class_name) != 0)
            continue;
        usage.outbound_tasks += route->outbound_task_count;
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

struct route *routes_find(const struct outbound_channel *outbound_channel, queue_id queue,
                          const struct peer *peer)
{
    FOR_EACH(struct route, route, &outbound_channel->routes, in_outbound_channel)
        if (route->peer == peer && route_is_for(route, queue))
            return route;
    return NULL;
}

static void destroy(struct route *route)
{
    if (route->outbound_channel->last_route == route)
        route->outbound_channel->last_route = NULL;
    list_remove(&route->in_outbound_channel);
    list_remove(&route->in_peer);
    free(route->reason);
    free(route);
}

// An hold counts as an outbound task of its own while the node may have its actor.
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
    if (route->outbound_task_count == 0)
        destroy(route);
}

void routes_close_all(struct outbound_channel *outbound_channel, bool even_refused)
{
    FOR_EACH_SAFELY(struct route, route, &outbound_channel->routes, in_outbound_channel)
        if (even_refused || route->state != ROUTE_REFUSED)
            routes_close(route);
}

// Tasks that were sent together are refused together, and count once.
static void rest(struct route *route)
{
    route->refusals += now_ns >= route->rest_until_ns;
    route->rest_until_ns = now_ns + spill_rest_ns(route->refusals, membership->heartbeat_ns);
}

void routes_refuse(struct route *route, const char *reason)
{
    if (route->state == ROUTE_CLOSING)
        return;
    if (reason && (!route->reason || strcmp(reason, route->reason) != 0))
        gateway_log("work of class \"%s\" cannot go to node \"%s\": %s",
                    route->outbound_channel->class_name, route->peer->heartbeat->node, reason);

    hang_up(route);
    rest(route);
    route->state = ROUTE_REFUSED;
    free(route->reason);
    route->reason = reason ? strdup(reason) : NULL;
}

struct route *routes_open(struct outbound_channel *outbound_channel, queue_id queue, queue_id model,
                          struct home home)
{
    static uint64_t last_number;
    struct route *route = routes_find(outbound_channel, queue, home.peer);
    if (!route) {
        route = gateway_allocate(sizeof *route);
        *route = (struct route){
            .outbound_channel = outbound_channel, .peer = home.peer, .queue = queue, .depth = 1};
        list_append(&outbound_channel->routes, &route->in_outbound_channel);
        list_append(&home.peer->routes, &route->in_peer);
    }

    route->number = ++last_number;
    route->inbound_bundle = home.inbound_bundle;
    route->used_ns = now_ns;
    route->state = ROUTE_REFUSED;
    if (terms_send(route, model) < 0) {
        routes_refuse(route, control->queues.at[model].live ? error_detail() : NULL);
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

void routes_review(struct outbound_channel *outbound_channel)
{
    uint64_t inbound_bundle = groups_home(outbound_channel).inbound_bundle;
    FOR_EACH_SAFELY(struct route, route, &outbound_channel->routes, in_outbound_channel) {
        const struct queue_entry *queue = &control->queues.at[route->queue];
        bool is_spent = route->queue && (!queue->live || queue->serial != route->queue_serial ||
                                         queue->phase == QUEUE_SPENT);
        bool is_unused = route->outbound_task_count == 0 && now_ns - route->used_ns > UNUSED_NS;
        if (is_spent || is_unused ||
            (!channel_actor(&outbound_channel->key) && route->inbound_bundle != inbound_bundle))
            routes_close(route);
        else if (route->outbound_task_count > 0 && route->depth > 1 &&
                 now_ns - route->used_ns > STALLED_NS + 2 * route->peer->trip_ns)
            flatten(route);
    }
}

void routes_on_news(struct peer *peer, const Message *message, struct body body)
{
    (void)body;
    FOR_EACH(struct route, route, &peer->routes, in_peer) {
        if (route->number != message->number || !is_live(route))
            continue;

        if (message->kind == MESSAGE__KIND__OPENED)
            route->state = ROUTE_OPEN;
        if (message->kind == MESSAGE__KIND__REFUSED) {
            route->lack = message->code;
            routes_refuse(route, message->waits ? NULL : message->text);
        }
        if (channel_actor(&route->outbound_channel->key))
            actors_on_news(route, message);
        return;
    }
}

static struct outbound_channel *find_held_actor(const struct peer *peer)
{
    FOR_EACH(const struct route, route, &peer->routes, in_peer)
        if (route->outbound_channel->hold == route)
            return route->outbound_channel;
    return NULL;
}

void routes_lose(struct peer *peer, const char *cause)
{
    for (struct outbound_channel *actor; (actor = find_held_actor(peer));)
        actors_leave(actor, cause);
    FOR_EACH_SAFELY(struct route, route, &peer->routes, in_peer)
        routes_close(route);
}

// ---- Flights ------------------------------------------------------------------------------------

void routes_add_outbound_task(struct route *route, struct outbound_task *outbound_task, bool waits)
{
    count(route, 1);
    route->is_fresh = false;
    if (waits)
        route->waiter = outbound_task;
    route->outbound_channel->last_route = route;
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

static void learn_from_result(struct route *route, const Message *result, int64_t turnaround_ns)
{
    learn_trip(route->peer, MAX(turnaround_ns - MAX(result->stay_ns, 0), 0));
    if (result->status != WEIR_NOT_STARTED)
        route->refusals = 0;

    // A inbound task with streams has a queue of its own, so those that wait together start in any
    // order.
    if (route->streams) {
        route->stay_ns = 0;
        route->depth = 1;
    } else {
        route->stay_ns = result->stay_ns;
        route->depth = spill_depth(route->depth, route->outbound_task_count, result->stay_ns,
                                   route->peer->trip_ns);
    }
}

void routes_remove_outbound_task(struct route *route, const struct outbound_task *outbound_task,
                                 const Message *answer, int64_t turnaround_ns)
{
    if (answer && answer->kind == MESSAGE__KIND__RESULT) {
        learn_from_result(route, answer, turnaround_ns);
    } else if (answer) {
        route->stay_ns = 0;
        route->depth = 1;
        rest(route);
    }

    if (route->waiter == outbound_task)
        route->waiter = NULL;
    count(route, -1);
    if (route->state == ROUTE_CLOSING && route->outbound_task_count == 0)
        destroy(route);
}
