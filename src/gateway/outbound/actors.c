#include "gateway/outbound/actors.h"

#include "base/invariant.h"
#include "base/text.h"
#include "gateway/membership/heartbeat.h"
#include "gateway/outbound/groups.h"
#include "gateway/outbound/tasks.h"

#define DELEGATION_BACKOFF_NS (20 * MILLISECOND_NS)

static struct remote_actor {
    enum { ACTOR_UNPLACED, ACTOR_STARTING, ACTOR_PLACED, ACTOR_LEAVING } state;
    union {
        int64_t backoff_until_ns; // UNPLACED
        struct {
            struct route *route; // that holds it there
            int deaths_before;
        } away;                      // STARTING and PLACED
        char cause[CLASS_NAME_SIZE]; // LEAVING: "" unless it is by death
    };
} actors[CHANNELS_MAX];

static const struct actor_entry *entry_of(const struct outbound_channel *channel)
{
    return &control->actors.at[channel_actor(&channel->key)];
}

// A queue that keeps the actor alive; 0 if there is none, or it has died for good.
static queue_id open_queue(const struct outbound_channel *channel)
{
    static queue_id last_found[CHANNELS_MAX];
    if (entry_of(channel)->deaths > entry_of(channel)->restarts)
        return 0;

    for (uint32_t i = 0, end = control->queues.end; i < end; i++) {
        queue_id queue = (last_found[channel->id] + i) % end;
        const struct queue_entry *entry = &control->queues.at[queue];
        if (entry->live && entry->channel == channel->id && entry->phase != QUEUE_SPENT)
            return last_found[channel->id] = queue;
    }
    return 0;
}

static void set_deaths(const struct outbound_channel *channel, int64_t deaths, const char *cause)
{
    struct request request = {
        .kind = REQUEST_ACTOR_DEATHS, .subject = channel->serial, .number = MIN(deaths, INT_MAX)};
    text_copy(request.name, sizeof request.name, text_is_utf8(cause) ? cause : "its worker ended");
    gateway_ask(&request, NULL);
}

bool actors_is_away(const struct outbound_channel *channel)
{
    return actors[channel->id].state == ACTOR_STARTING || actors[channel->id].state == ACTOR_PLACED;
}

struct home actors_home(const struct outbound_channel *channel)
{
    const struct remote_actor *actor = &actors[channel->id];
    if (actor->state != ACTOR_PLACED || outbound_tasks_count(channel).returning > 0)
        return (struct home){0};

    const struct route *route = actor->away.route;
    return (struct home){route->home.peer, route->home.bundle, route->number};
}

// A node that has refused to hold it is remembered.
void actors_leave(const struct outbound_channel *channel, const char *cause)
{
    struct remote_actor *actor = &actors[channel->id];
    if (!actors_is_away(channel))
        return;

    bool has_lived = actor->state == ACTOR_PLACED || channel->key.kind == CHANNEL_PROXY;
    actor->state = ACTOR_LEAVING;
    text_copy(actor->cause, sizeof actor->cause, cause && has_lived ? cause : "");
    FOR_EACH_ROUTE(route, channel)
        if (route->queue || route->state != ROUTE_REFUSED)
            routes_close(route);
    channels_touch(channel);
}

void actors_forget(const struct outbound_channel *channel)
{
    if (channel_actor(&channel->key))
        actors[channel->id] = (struct remote_actor){.state = ACTOR_UNPLACED};
}

// The scheduler gets it back last, so that nothing starts before the calls are in their order.
static void finish_leaving(const struct outbound_channel *channel)
{
    const char *cause = actors[channel->id].cause;
    if (*cause)
        set_deaths(channel, entry_of(channel)->deaths + 1LL, cause);
    outbound_tasks_return_in_order(channel);
    channels_set_placed(channel, 0);
    channels_set_delegated(channel, false);
    actors_forget(channel);
}

static struct home find_home(const struct outbound_channel *channel)
{
    if (channel_group(&channel->key))
        return groups_home(channel);
    if (channel->key.kind == CHANNEL_ACTOR)
        return (struct home){.peer =
                                 destinations_with_room((struct candidate){.channel = channel})};

    const struct peer *owner = heartbeat_find_actor(entry_of(channel)->name);
    if (!owner && heartbeat_knows_all_actors())
        set_deaths(channel, 1, "no node has an actor of its name any more");
    return (struct home){.peer = owner};
}

static void place(const struct outbound_channel *channel, queue_id queue)
{
    struct remote_actor *actor = &actors[channel->id];
    struct home home = find_home(channel);
    const struct route *last = home.peer ? routes_find(channel, 0, home.peer) : NULL;

    // In a bundle it has only the one node.
    bool is_in_bundle = channel_group(&channel->key);
    const struct objection *objection = routes_objection(
        is_in_bundle ? last : destinations_all_lacking((struct candidate){.channel = channel}), 0);
    if (objection && objection->refusal == REFUSAL__LACKING &&
        (objection->is_final || is_in_bundle)) {
        set_deaths(channel, entry_of(channel)->restarts + 1LL, objection->reason);
        return;
    }
    if (!home.peer || (last && now_ns < last->backoff_until_ns))
        return;
    if (!channels_set_delegated(channel, true)) {
        actor->backoff_until_ns = now_ns + DELEGATION_BACKOFF_NS;
        return;
    }

    actor->state = ACTOR_STARTING;
    actor->away.deaths_before = entry_of(channel)->deaths;
    actor->away.route = routes_open(channel, 0, queue, home);
}

void actors_step(const struct outbound_channel *channel, bool reviews)
{
    struct remote_actor *actor = &actors[channel->id];
    const struct route *route = actors_is_away(channel) ? actor->away.route : NULL;
    if (route &&
        (route->state == ROUTE_REFUSED || route->home.bundle != groups_home(channel).bundle ||
         (reviews && !open_queue(channel)))) {
        actors_leave(channel, NULL);
    } else if (route && route->state == ROUTE_OPEN) {
        actor->state = ACTOR_PLACED;
        channels_set_placed(channel, 1);
    }

    struct outbound_counts calls = outbound_tasks_count(channel);
    if (calls.returning == calls.all && actor->state == ACTOR_LEAVING)
        finish_leaving(channel);
    else if (calls.returning == calls.all && calls.all > 0)
        outbound_tasks_return_in_order(channel);

    bool is_wanted = actor->state == ACTOR_UNPLACED && now_ns >= actor->backoff_until_ns &&
                     channels_entry(channel)->obstacle;
    queue_id queue = is_wanted ? open_queue(channel) : 0;
    if (queue)
        place(channel, queue);
}

void actors_on_died(const struct peer *peer, const ActorDied *died)
{
    const struct route *route = routes_find_asked(peer, died->route);
    if (route && !route->queue)
        set_deaths(route->channel,
                   (int64_t)actors[route->channel->id].away.deaths_before + died->deaths,
                   died->cause);
}

// An actor that had yet to start there is none the worse, and a proxy may find its own again.
void actors_on_lost(const struct peer *peer, const char *cause)
{
    for (channel_id id = 1; id < CHANNELS_MAX; id++) {
        const struct outbound_channel *channel = channels_at(id);
        if (channel && actors_is_away(channel) && actors[id].away.route->home.peer == peer)
            actors_leave(channel, actors[id].state == ACTOR_PLACED ? cause : NULL);
    }
}

void actors_check(const struct outbound_channel *channel)
{
    const struct remote_actor *actor = &actors[channel->id];
    const struct route *route = actors_is_away(channel) ? actor->away.route : NULL;
    INVARIANT(!route || route == routes_find(channel, 0, route->home.peer));
    INVARIANT(!route || actor->state == ACTOR_STARTING || route->state == ROUTE_OPEN);
    INVARIANT(actor->state == ACTOR_UNPLACED || channel_actor(&channel->key));
}
