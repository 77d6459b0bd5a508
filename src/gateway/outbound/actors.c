#include "gateway/outbound/actors.h"

#include <string.h>

#include "base/text.h"
#include "gateway/core/gateway.h"
#include "gateway/membership/heartbeat.h"
#include "gateway/outbound/destinations.h"
#include "gateway/outbound/groups.h"
#include "gateway/outbound/tasks.h"

static const struct actor_entry *entry_of(const struct outbound_channel *outbound_channel)
{
    return &control->actors.at[channel_actor(&outbound_channel->key)];
}

// A queue that keeps the actor alive; 0 if there is none, or it has died for good.
static queue_id open_queue(const struct outbound_channel *outbound_channel)
{
    if (entry_of(outbound_channel)->deaths > entry_of(outbound_channel)->restarts)
        return 0;
    FOR_EACH_LIVE(queue, control->queues)
        if (control->queues.at[queue].channel == outbound_channel->channel &&
            control->queues.at[queue].phase != QUEUE_SPENT)
            return queue;
    return 0;
}

static void set_deaths(const struct outbound_channel *outbound_channel, int deaths,
                       const char *cause)
{
    struct request request = {
        .kind = REQUEST_ACTOR_DEATHS, .subject = outbound_channel->serial, .number = deaths};
    text_copy(request.name, sizeof request.name, text_is_utf8(cause) ? cause : "its worker ended");
    gateway_ask(&request, NULL, NULL);
}

struct home actors_home(const struct outbound_channel *outbound_channel)
{
    const struct route *hold = outbound_channel->hold;
    return hold && hold->state == ROUTE_OPEN ? (struct home){hold->peer, hold->inbound_bundle}
                                             : (struct home){0};
}

void actors_leave(struct outbound_channel *outbound_channel, const char *cause)
{
    if (cause && !outbound_channel->is_leaving &&
        (outbound_channel->is_placed || (outbound_channel->key.kind == CHANNEL_PROXY)))
        text_copy(outbound_channel->cause, sizeof outbound_channel->cause, cause);
    outbound_channel->is_leaving = true;
    outbound_channel->hold = NULL;
    routes_close_all(outbound_channel, false);
}

void actors_on_news(struct route *route, const Message *message)
{
    struct outbound_channel *outbound_channel = route->outbound_channel;
    if (message->kind == MESSAGE__KIND__REFUSED) {
        actors_leave(outbound_channel, message->waits ? NULL : message->text);
    } else if (route == outbound_channel->hold && message->kind == MESSAGE__KIND__DEATHS) {
        set_deaths(outbound_channel,
                   (int)MIN((int64_t)outbound_channel->deaths_before + message->code, INT_MAX),
                   message->text);
    } else if (route == outbound_channel->hold) {
        outbound_channel->is_placed = true;
        outbound_channel_set_placed(outbound_channel, 1);
    }
}

// The permit goes last, so that nothing starts before the calls are back in their order.
static void finish_leaving(struct outbound_channel *outbound_channel)
{
    if (*outbound_channel->cause)
        set_deaths(outbound_channel, entry_of(outbound_channel)->deaths + 1,
                   outbound_channel->cause);
    outbound_tasks_return_in_order(outbound_channel);
    if (outbound_channel->is_placed)
        outbound_channel_set_placed(outbound_channel, 0);
    outbound_channel_set_quota(outbound_channel, 0, 0);

    outbound_channel->is_leaving = outbound_channel->is_placed = false;
    outbound_channel->cause[0] = '\0';
}

static struct home find_home(struct outbound_channel *outbound_channel)
{
    if (channel_group(&outbound_channel->key))
        return groups_home(outbound_channel);
    if (!(outbound_channel->key.kind == CHANNEL_PROXY))
        return (struct home){destinations_choose_for_actor(outbound_channel), 0};

    struct peer *owner = heartbeat_find_actor(entry_of(outbound_channel)->name);
    if (!owner && self->heartbeat->phase != HEARTBEAT__PHASE__JOINING)
        set_deaths(outbound_channel, 1, "no node has an actor of its name any more");
    return (struct home){owner, 0};
}

static void place(struct outbound_channel *outbound_channel)
{
    queue_id queue = open_queue(outbound_channel);
    if (!queue)
        return;

    struct home home = find_home(outbound_channel);
    const struct route *last = home.peer ? routes_find(outbound_channel, 0, home.peer) : NULL;

    // In a bundle it has only the one node.
    const struct route *lacking = channel_group(&outbound_channel->key)
                                      ? last
                                      : destinations_all_lacking(outbound_channel, 0);
    if (lacking && lacking->lack && lacking->reason &&
        (lacking->fails_here || channel_group(&outbound_channel->key))) {
        set_deaths(outbound_channel,
                   (int)MIN((int64_t)entry_of(outbound_channel)->restarts + 1, INT_MAX),
                   lacking->reason);
        return;
    }
    if (!home.peer || (last && now_ns < last->rest_until_ns))
        return;

    outbound_channel_set_quota(outbound_channel, 1, 0);
    if (outbound_channel->permits == 0) {
        outbound_channel->permits_after_ns = outbound_channel->review_ns;
        return;
    }

    outbound_channel->deaths_before = entry_of(outbound_channel)->deaths;
    outbound_channel->hold = routes_open(outbound_channel, 0, queue, home);
    if (outbound_channel->hold->state == ROUTE_REFUSED)
        actors_leave(outbound_channel, NULL);
}

void actors_step(struct outbound_channel *outbound_channel, bool reviews)
{
    const struct route *hold = outbound_channel->hold;
    if (hold && (hold->inbound_bundle != groups_home(outbound_channel).inbound_bundle ||
                 (reviews && !open_queue(outbound_channel))))
        actors_leave(outbound_channel, NULL);

    if (outbound_channel->is_leaving &&
        outbound_channel->returned_count == outbound_channel->outbound_task_count)
        finish_leaving(outbound_channel);
    if (!outbound_channel->hold && !outbound_channel->is_leaving &&
        outbound_channel_obstacle(outbound_channel) && now_ns >= outbound_channel->permits_after_ns)
        place(outbound_channel);
}
