#include "gateway/outbound/routes.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/invariant.h"
#include "shm/task.h"

#define STALLED_NS (20 * MILLISECOND_NS)
#define UNUSED_NS (10 * SECOND_NS)

enum { OPENINGS_PER_ROUND = 32 };

struct rejection {
    struct list link;
    struct map_entry entry; // by route and task
    struct objection objection;
};

static struct list routes[CHANNELS_MAX];
static struct map by_number;
static struct map by_queue;
static struct map rejections;
static int64_t opened_ns;
static unsigned opened_count; // in that round

const struct list *routes_of(const struct outbound_channel *channel)
{
    if (!routes[channel->id].next)
        list_init(&routes[channel->id]);
    return &routes[channel->id];
}

static uint64_t queue_key(const struct outbound_channel *channel, queue_id queue)
{
    return channel->id * QUEUES_MAX + queue;
}

static bool has_lost_queue(const struct route *route)
{
    return route->queue && route->terms.serial != control->queues.at[route->queue].serial;
}

struct route *routes_find(const struct outbound_channel *channel, queue_id queue,
                          const struct peer *peer)
{
    struct route *route =
        MAP_FIND(&by_queue, peer, queue_key(channel, queue), struct route, by_queue);
    return route && !has_lost_queue(route) ? route : NULL;
}

static bool is_asked(enum route_state state)
{
    return state == ROUTE_OPENING || state == ROUTE_OPEN;
}

struct route *routes_find_asked(const struct peer *peer, uint64_t number)
{
    struct route *route = MAP_FIND(&by_number, peer, number, struct route, by_number);
    return route && is_asked(route->state) ? route : NULL;
}

// ---- Counting -----------------------------------------------------------------------------------

// What is in a bundle or an actor needs nothing more of the node.
static bool takes_room(const struct route *route)
{
    const struct channel_key *key = &route->channel->key;
    return !channel_group(key) && key->kind == (route->queue ? CHANNEL_TASKS : CHANNEL_ACTOR);
}

static void count(struct route *route, int change)
{
    const struct channel_key *key = &route->channel->key;
    route->task_count += change;
    unsigned slots = howmany(route->task_count, route->depth);
    if (takes_room(route))
        capacity_count(route->home.peer, key->class, &key->needs, change,
                       (int)(slots - route->slots));
    if (change > 0)
        capacity_note_turn(route->home.peer);

    route->slots = slots;
    route->used_ns = now_ns;
    channels_touch(route->channel);
}

// Every change of state. A route that holds an actor counts as a task while the node may get it.
static void enter(struct route *route, enum route_state state)
{
    if (route->state == ROUTE_CHECKING && route->check)
        host_check_abandon(route->check);
    if (is_asked(route->state) && !is_asked(state))
        SEND(route->home.peer, close_route, .route = route->number);

    bool holds_actor = !route->queue && (state == ROUTE_CHECKING || is_asked(state));
    count(route, route->queue ? 0 : holds_actor - (int)route->task_count);
    route->state = state;
    route->check = NULL;
}

// ---- Objections ---------------------------------------------------------------------------------

// Tasks that were sent together are returned together, and count once.
static void back_off(struct route *route)
{
    route->refusals += now_ns >= route->backoff_until_ns;
    route->backoff_until_ns = now_ns + spill_backoff_ns(route->refusals, membership->heartbeat_ns);
}

void routes_refuse(struct route *route, struct objection objection)
{
    if (route->state == ROUTE_CLOSING)
        return;

    const char *reason = objection.refusal == REFUSAL__NO_ROOM ? "" : objection.reason;
    if (*reason && strcmp(reason, route->objection.reason ?: "") != 0)
        gateway_log("work of class \"%s\" cannot go to node \"%s\": %s", route->channel->class_name,
                    route->home.peer->heartbeat->node, reason);

    enter(route, ROUTE_REFUSED);
    back_off(route);
    free(route->objection.reason);
    route->objection = objection;
    route->objection.reason = gateway_copy(reason, strlen(reason));
    route->objection.is_final |= route->fails_here;
}

void routes_reject(struct route *route, weir_task id, struct objection objection)
{
    struct rejection *rejection = gateway_allocate(sizeof *rejection);
    rejection->objection = objection;
    rejection->objection.reason = gateway_copy(objection.reason, strlen(objection.reason));
    list_append(&route->rejections, &rejection->link);
    map_add(&rejections, &rejection->entry, route, id);
}

const struct objection *routes_objection(const struct route *route, weir_task id)
{
    const struct rejection *rejection =
        route && !list_is_empty(&route->rejections)
            ? MAP_FIND(&rejections, route, id, struct rejection, entry)
            : NULL;
    if (rejection)
        return &rejection->objection;
    return route && route->state == ROUTE_REFUSED ? &route->objection : NULL;
}

static void drop_rejections(struct route *route, bool even_of_unfinished)
{
    FOR_EACH_SAFELY(struct rejection, rejection, &route->rejections, link) {
        if (!even_of_unfinished &&
            task_is_unfinished(task_look_up(segment, rejection->entry.number)))
            continue;
        map_remove(&rejections, &rejection->entry);
        list_remove(&rejection->link);
        free(rejection->objection.reason);
        free(rejection);
    }
}

// ---- Opening and closing ------------------------------------------------------------------------

static void ask_node(struct route *route, const struct host_check *check)
{
    enter(route, ROUTE_OPENING);
    terms_send_route(route->channel, &route->terms, route->home, route->number, check);
}

// A directory or a command that is missing here may yet be there.
static void on_checked(void *owner, const struct host_check *check)
{
    struct route *route = owner;
    const struct runtime_env *runtime_env = &check->runtime_env;
    route->check = NULL;
    route->fails_here = check->verdict != HOST_HAS_ALL;

    if (check->verdict == HOST_LACKS_LIBRARY) {
        error_describe("%s", check->reason);
    } else if (runtime_env->library &&
               strcmp(runtime_env->fingerprint ?: "", check->digest.fingerprint.text) != 0) {
        error_describe("the library %s has changed since the queue was opened",
                       runtime_env->library);
    } else {
        ask_node(route, check);
        return;
    }
    routes_refuse(route, (struct objection){REFUSAL__LACKING, 0, true, (char *)error_detail()});
}

static struct route *create(const struct outbound_channel *channel, queue_id queue,
                            const struct peer *peer)
{
    struct route *route = gateway_allocate(sizeof *route);
    *route = (struct route){.channel = channel, .queue = queue, .depth = 1};
    list_init(&route->rejections);
    list_append((struct list *)routes_of(channel), &route->in_channel);
    map_add(&by_queue, &route->by_queue, peer, queue_key(channel, queue));
    return route;
}

bool routes_may_open(void)
{
    return opened_ns != now_ns || opened_count < OPENINGS_PER_ROUND;
}

struct route *routes_open(const struct outbound_channel *channel, queue_id queue, queue_id model,
                          struct home home)
{
    static uint64_t last_number;
    opened_count = opened_ns == now_ns ? opened_count + 1 : 1;
    opened_ns = now_ns;

    struct route *route =
        routes_find(channel, queue, home.peer) ?: create(channel, queue, home.peer);
    route->home = home;
    route->number = ++last_number;
    map_remove(&by_number, &route->by_number);
    map_add(&by_number, &route->by_number, home.peer, route->number);

    struct bytes runtime_env = terms_read_queue(channel, model, &route->terms);
    if (!runtime_env.data) {
        routes_refuse(route, (struct objection){REFUSAL__NO_ROOM, .reason = ""});
        channels_wake_by(channel, now_ns);
    } else if (home.actor || channel->key.kind == CHANNEL_PROXY) {
        ask_node(route, NULL);
    } else {
        enter(route, ROUTE_CHECKING);
        route->check = host_check_start(runtime_env, route, on_checked);
    }
    free((void *)runtime_env.data);
    return route;
}

void routes_on_opened(const struct peer *peer, const RouteOpened *opened)
{
    struct route *route = routes_find_asked(peer, opened->route);
    if (route) {
        enter(route, ROUTE_OPEN);
        route->is_fresh = true;
    }
}

static void free_if_closed(struct route *route)
{
    if (route->state != ROUTE_CLOSING || route->task_count > 0)
        return;

    drop_rejections(route, true);
    map_remove(&by_number, &route->by_number);
    list_remove(&route->in_channel);
    free(route->objection.reason);
    free(route);
}

void routes_close(struct route *route)
{
    enter(route, ROUTE_CLOSING);
    map_remove(&by_queue, &route->by_queue);
    free_if_closed(route);
}

void routes_review(const struct outbound_channel *channel, uint64_t bundle)
{
    FOR_EACH_ROUTE(route, channel) {
        const struct queue_entry *queue = &control->queues.at[route->queue];
        bool is_spent = route->queue && (!queue->live || queue->phase == QUEUE_SPENT);
        bool has_moved = !channel_actor(&channel->key) && route->home.bundle != bundle;
        int64_t unused_ns = route->state == ROUTE_CHECKING ? 0 : now_ns - route->used_ns;

        drop_rejections(route, false);
        if (route->depth > 1 && route->task_count > 0 &&
            unused_ns > STALLED_NS + 2 * capacity_of(route->home.peer)->trip_ns) {
            // Its tasks have turned out to be long, so each has a slot to itself.
            route->depth = 1;
            count(route, 0);
        }
        if (route->state != ROUTE_CLOSING && (is_spent || has_lost_queue(route) || has_moved ||
                                              (route->task_count == 0 && unused_ns > UNUSED_NS)))
            routes_close(route);
    }
}

void routes_on_lost(const struct peer *peer)
{
    for (channel_id id = 1; id < CHANNELS_MAX; id++)
        if (channels_at(id))
            FOR_EACH_ROUTE(route, channels_at(id))
                if (route->home.peer == peer)
                    routes_close(route);
}

// ---- Tasks --------------------------------------------------------------------------------------

void routes_add_task(struct route *route, weir_task id, bool waits)
{
    count(route, 1);
    route->is_fresh = false;
    if (waits)
        route->waiter = id;
}

void routes_note_result(struct route *route, const Result *result, int64_t turnaround_ns)
{
    const struct peer *peer = route->home.peer;
    capacity_note_trip(peer, MAX(turnaround_ns - MAX(result->stay_ns, 0), 0));
    if (result->status != WEIR_NOT_STARTED)
        route->refusals = 0;

    // A command with streams has a queue of its own, so those that wait together start in any
    // order.
    if (route->terms.stdio)
        return;
    route->stay_ns = result->stay_ns;
    route->depth =
        spill_depth(route->depth, route->task_count, result->stay_ns, capacity_of(peer)->trip_ns);
}

void routes_note_return(struct route *route)
{
    route->stay_ns = 0;
    route->depth = 1;
    back_off(route);
}

void routes_remove_task(struct route *route, weir_task id)
{
    if (route->waiter == id)
        route->waiter = 0;
    count(route, -1);
    free_if_closed(route);
}

unsigned routes_check(const struct outbound_channel *channel)
{
    unsigned task_count = 0;
    FOR_EACH_ROUTE(route, channel) {
        INVARIANT(route->channel == channel && route->home.peer->state == PEER_MET);
        INVARIANT(route->slots <= route->task_count && (!route->waiter || route->task_count > 0));
        INVARIANT(route->state != ROUTE_CLOSING || route->task_count > 0);
        INVARIANT(route->state != ROUTE_CHECKING || route->check->owner == route);
        task_count += route->queue ? route->task_count : 0;
    }
    return task_count;
}
