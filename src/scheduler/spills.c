#include "scheduler/spills.h"

#include "base/error.h"
#include "scheduler/actors.h"
#include "scheduler/catalog.h"
#include "scheduler/classes.h"
#include "scheduler/demand.h"
#include "scheduler/leases.h"
#include "scheduler/pool.h"
#include "scheduler/strays.h"
#include "scheduler/why.h"
#include "shm/doorbell.h"
#include "shm/gateway_slot.h"

static bool is_selected(const struct placement *placement)
{
    const struct membership *own = &control->membership;
    return !*placement->selector || placement_selects(placement->selector, own->node, own->labels);
}

// A group that could not grow to its full size here is placed by the gateway from the start.
static bool is_for_many_nodes(const struct group_entry *group, enum strategy strategy)
{
    struct amounts sum = {0};
    for (uint32_t i = 0; i < group->count; i++)
        amounts_add(&sum, &group->needs[i], 1);

    if (!control_is_clustered(control))
        return strategy == STRATEGY_STRICT_SPREAD && group->count > 1;
    return strategy == STRATEGY_SPREAD || strategy == STRATEGY_STRICT_SPREAD ||
           (strategy == STRATEGY_PACK && !amounts_cover(&control->totals, &sum));
}

static bool is_group_elsewhere(const struct group_entry *group)
{
    const struct placement *placement = &key_of(group->channel)->placement;
    return group->reserved == 0 && placement_may_leave(placement) &&
           (control->channels.at[group->channel].is_delegated || !is_selected(placement) ||
            is_for_many_nodes(group, placement->strategy));
}

bool spills_is_elsewhere(channel_id channel)
{
    const struct channel_key *key = key_of(channel);
    const struct group_entry *group = &control->groups.at[channel_group(key)];
    if (channel_actor(key) &&
        (control->channels.at[channel].is_delegated || (key->kind == CHANNEL_PROXY)))
        return true;
    if (channel_group(key))
        return is_groups_own(channel) ? is_group_elsewhere(group)
                                      : control->channels.at[group->channel].is_delegated;
    if (!placement_may_leave(&key->placement))
        return false;

    const struct membership *own = &control->membership;
    return control_is_clustered(control)
               ? placement_is_by_cluster(&key->placement, own->node, own->labels)
               : !is_selected(&key->placement) && key->placement.strategy != STRATEGY_PREFER;
}

bool spills_may_reach(channel_id channel)
{
    // Work in a bundle goes where its group does.
    channel = channel_group(key_of(channel))
                  ? control->groups.at[channel_group(key_of(channel))].channel
                  : channel;
    return control_is_clustered(control) && placement_may_leave(&key_of(channel)->placement) &&
           (gateway_slot_reach(segment, channel) != REACH_NOWHERE ||
            ((channel_actor(key_of(channel)) || channel_group(key_of(channel))) &&
             control->channels.at[channel].is_delegated));
}

// While nothing waits in a channel its obstacle stays published, so that the next task can leave
// with no step by the scheduler. The leases in its way have been asked for, and will come back when
// idle; one that is granted later has not, so any grant withdraws it.
static enum obstacle_kind obstacle_to_publish(channel_id channel, bool any_granted)
{
    enum obstacle_kind published = control->channels.at[channel].obstacle;
    if (!published && !demand_waits(channel))
        return OBSTACLE_NONE;

    enum obstacle_kind kind = why_channel(channel).kind;
    bool holds = demand_waits(channel) || kind == OBSTACLE_INFEASIBLE ||
                 kind == OBSTACLE_ELSEWHERE || (kind == published && !any_granted);
    return holds ? kind : OBSTACLE_NONE;
}

void spills_publish(void)
{
    static uint64_t leases_granted;
    if (!control_is_clustered(control))
        return;

    bool is_news = false;
    FOR_EACH_LIVE(channel, control->channels) {
        enum obstacle_kind kind =
            obstacle_to_publish(channel, leases_granted != control->counters.leases_granted);
        if (kind != control->channels.at[channel].obstacle) {
            control->channels.at[channel].obstacle = kind;
            is_news = true;
        }

        // What comes back through the scheduler's own lane alerts nobody.
        is_news |= demand_backlog(channel) > 0 && shared->channels[channel].gateway_watches;
    }

    leases_granted = control->counters.leases_granted;
    if (is_news)
        doorbell_ring(segment, DOORBELL_GATEWAY);
}

static int find_channel(uint64_t serial, channel_id *channel)
{
    *channel = serial % CHANNELS_MAX;
    const struct channel_entry *entry = &control->channels.at[*channel];
    return entry->live && entry->serial == serial ? 0 : error_set(WEIR_ENOENT, "it has closed");
}

static void set_permits(channel_id channel, uint32_t permits)
{
    const struct channel_key *key = key_of(channel);
    if (key->kind == CHANNEL_TASKS)
        control->channels.at[channel].outbound_quota = permits;
    else
        control->channels.at[channel].is_delegated = permits > 0;
    classes_announce(key->class);
    demand_touch(channel);

    if (is_groups_own(channel))
        FOR_EACH_LIVE(inside, control->channels)
            if (channel_group(key_of(inside)) == channel_group(key))
                demand_touch(inside);
    if (permits == 0)
        catalog_loosen();
    pool_stir();
}

// How many more there can be. An idle lease gives up its place under the cap for one.
static int64_t room_for_permits(channel_id channel)
{
    const struct channel_key *key = key_of(channel);
    if (is_groups_own(channel))
        return control->groups.at[channel_group(key)].reserved == 0 &&
               control->groups.at[channel_group(key)].id;
    if (leases_has_actor(channel))
        return 0;
    if ((key->kind == CHANNEL_PROXY))
        return 1;

    FOR_EACH_LIVE(worker, control->workers) {
        const struct worker_entry *entry = &control->workers.at[worker];
        if (entry->channel && !entry->is_actor && key_of(entry->channel)->class == key->class &&
            policy_client_room(policy, key->class) == 0)
            leases_reclaim(worker);
    }
    return policy_client_room(policy, key->class);
}

int spills_set_permits(const struct request *request, uint64_t *permits)
{
    channel_id channel;
    int error = find_channel(request->subject, &channel);
    if (error)
        return error;

    int64_t held =
        control->channels.at[channel].outbound_quota + control->channels.at[channel].is_delegated;
    int64_t wanted = MIN(request->number, OUTBOUND_MAX);
    if (wanted > held)
        wanted = MIN(wanted, held + room_for_permits(channel));

    *permits = MAX(MAX(wanted, MIN(request->least, OUTBOUND_MAX)), 0);
    set_permits(channel, *permits);
    return 0;
}

int spills_set_placed(const struct request *request)
{
    channel_id channel;
    int error = find_channel(request->subject, &channel);
    if (!error)
        control->channels.at[channel].placed = request->number;
    demand_touch(channel);
    return error;
}

int spills_set_actor_deaths(const struct request *request)
{
    channel_id channel;
    int error = find_channel(request->subject, &channel);
    if (!error && channel_actor(key_of(channel)))
        actors_set_deaths(channel_actor(key_of(channel)), (int)request->number, request->name);
    return error;
}

void spills_settle(void)
{
    static const char cause[] = "it was on another node, and this pool's gateway died";

    FOR_EACH_LIVE(channel, control->channels) {
        actor_id actor = channel_actor(key_of(channel));
        if (atomic_exchange(&control->channels.at[channel].placed, 0) && actor &&
            key_of(channel)->kind == CHANNEL_ACTOR)
            actors_set_deaths(actor, control->actors.at[actor].deaths + 1, cause);
    }

    strays_settle_spilled(cause);
    gateway_slot_reset(segment);
    FOR_EACH_LIVE(channel, control->channels)
        if (control->channels.at[channel].outbound_quota > 0 ||
            control->channels.at[channel].is_delegated)
            set_permits(channel, 0);
}
