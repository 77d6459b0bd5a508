#include "gateway/actors.h"

#include <string.h>

#include "base/text.h"
#include "gateway/destinations.h"
#include "gateway/flights.h"
#include "gateway/gateway.h"
#include "gateway/groups.h"
#include "gateway/heartbeat.h"

static const struct actor_entry *entry_of(const struct outlet *outlet)
{
    return &control->actors.at[channel_actor(&outlet->key)];
}

// A queue that keeps the actor alive; 0 if there is none, or it has died for good.
static queue_id open_queue(const struct outlet *outlet)
{
    if (entry_of(outlet)->deaths > entry_of(outlet)->restarts)
        return 0;
    FOR_EACH_LIVE(queue, control->queues)
        if (control->queues.at[queue].channel == outlet->channel &&
            control->queues.at[queue].phase != QUEUE_SPENT)
            return queue;
    return 0;
}

static void set_deaths(const struct outlet *outlet, int deaths, const char *cause)
{
    struct request request = {
        .kind = REQUEST_ACTOR_DEATHS, .subject = outlet->serial, .number = deaths};
    text_copy(request.name, sizeof request.name, text_is_utf8(cause) ? cause : "its worker ended");
    gateway_ask(&request, NULL, NULL);
}

struct home actors_home(const struct outlet *outlet)
{
    const struct route *anchor = outlet->anchor;
    return anchor && anchor->state == ROUTE_OPEN ? (struct home){anchor->peer, anchor->guest_bundle}
                                                 : (struct home){0};
}

void actors_leave(struct outlet *outlet, const char *cause)
{
    if (cause && !outlet->is_leaving && (outlet->is_placed || (outlet->key.kind == CHANNEL_PROXY)))
        text_copy(outlet->cause, sizeof outlet->cause, cause);
    outlet->is_leaving = true;
    outlet->anchor = NULL;
    routes_close_all(outlet, false);
}

void actors_on_news(struct route *route, const Letter *letter)
{
    struct outlet *outlet = route->outlet;
    if (letter->kind == LETTER__KIND__BARRED) {
        actors_leave(outlet, letter->waits ? NULL : letter->text);
    } else if (route == outlet->anchor && letter->kind == LETTER__KIND__DEATHS) {
        set_deaths(outlet, (int)MIN((int64_t)outlet->deaths_before + letter->code, INT_MAX),
                   letter->text);
    } else if (route == outlet->anchor) {
        outlet->is_placed = true;
        outlet_set_placed(outlet, 1);
    }
}

// The permit goes last, so that nothing starts before the calls are back in their order.
static void finish_leaving(struct outlet *outlet)
{
    if (*outlet->cause)
        set_deaths(outlet, entry_of(outlet)->deaths + 1, outlet->cause);
    flights_return_in_order(outlet);
    if (outlet->is_placed)
        outlet_set_placed(outlet, 0);
    outlet_set_permits(outlet, 0, 0);

    outlet->is_leaving = outlet->is_placed = false;
    outlet->cause[0] = '\0';
}

static struct home find_home(struct outlet *outlet)
{
    if (channel_group(&outlet->key))
        return groups_home(outlet);
    if (!(outlet->key.kind == CHANNEL_PROXY))
        return (struct home){destinations_choose_for_actor(outlet), 0};

    struct peer *owner = heartbeat_find_actor(entry_of(outlet)->name);
    if (!owner && self->heartbeat->phase != HEARTBEAT__PHASE__JOINING)
        set_deaths(outlet, 1, "no node has an actor of its name any more");
    return (struct home){owner, 0};
}

static void place(struct outlet *outlet)
{
    queue_id queue = open_queue(outlet);
    if (!queue)
        return;

    struct home home = find_home(outlet);
    const struct route *last = home.peer ? routes_find(outlet, 0, home.peer) : NULL;

    // In a bundle it has only the one node.
    const struct route *lacking =
        channel_group(&outlet->key) ? last : destinations_all_lacking(outlet, 0);
    if (lacking && lacking->lack && lacking->reason &&
        (lacking->fails_here || channel_group(&outlet->key))) {
        set_deaths(outlet, (int)MIN((int64_t)entry_of(outlet)->restarts + 1, INT_MAX),
                   lacking->reason);
        return;
    }
    if (!home.peer || (last && now_ns < last->rest_until_ns))
        return;

    outlet_set_permits(outlet, 1, 0);
    if (outlet->permits == 0) {
        outlet->permits_after_ns = outlet->review_ns;
        return;
    }

    outlet->deaths_before = entry_of(outlet)->deaths;
    outlet->anchor = routes_open(outlet, 0, queue, home);
    if (outlet->anchor->state == ROUTE_BARRED)
        actors_leave(outlet, NULL);
}

void actors_tend(struct outlet *outlet, bool reviews)
{
    const struct route *anchor = outlet->anchor;
    if (anchor && (anchor->guest_bundle != groups_home(outlet).guest_bundle ||
                   (reviews && !open_queue(outlet))))
        actors_leave(outlet, NULL);

    if (outlet->is_leaving && outlet->returned_count == outlet->flight_count)
        finish_leaving(outlet);
    if (!outlet->anchor && !outlet->is_leaving && outlet_obstacle(outlet) &&
        now_ns >= outlet->permits_after_ns)
        place(outlet);
}
