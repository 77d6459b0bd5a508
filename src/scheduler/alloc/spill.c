#include "scheduler/alloc/spill.h"

#include "base/fault.h"
#include "scheduler/alloc/demand.h"
#include "scheduler/alloc/holders.h"
#include "scheduler/alloc/leasing.h"
#include "scheduler/alloc/obstacles.h"
#include "scheduler/state/actors.h"
#include "scheduler/state/channels.h"
#include "scheduler/state/groups.h"
#include "scheduler/state/leases.h"
#include "scheduler/state/workers.h"
#include "shm/doorbell.h"

// Besides those that have been measured.
enum { CHANNELS_REVIEWED_PER_STEP = 64 };

static const struct policy *policy;

void spill_start(const struct policy *asked)
{
    policy = asked;
}

// While nothing waits in a channel its obstacle stays published, so that the next task can leave
// with no step by the scheduler. The leases in its way have been asked for, and will come back when
// idle; one that is granted later has not, so any grant withdraws it.
static enum obstacle_kind obstacle_to_publish(channel_id channel)
{
    static uint64_t grants_when_reviewed[CHANNELS_MAX];
    uint64_t grants = segment->control->counters.leases_granted;
    bool any_granted = grants_when_reviewed[channel] != grants;
    grants_when_reviewed[channel] = grants;

    enum obstacle_kind published = channels_at(channel)->obstacle;
    if (!published && !demand_waits(channel))
        return OBSTACLE_NONE;

    struct obstacle obstacle = obstacles_find(channel);
    bool holds = demand_waits(channel) || obstacles_is_lasting(&obstacle) ||
                 (obstacle.kind == published && !any_granted);
    return holds ? obstacle.kind : OBSTACLE_NONE;
}

static void review(channel_id channel)
{
    if (!channels_at(channel)->live)
        return;

    enum obstacle_kind kind = obstacle_to_publish(channel);
    bool is_news = kind != channels_at(channel)->obstacle;
    if (is_news)
        channels_set_obstacle(channel, kind);

    // What comes back through the pool's own lane alerts nobody.
    if (is_news ||
        (demand_backlog(channel) > 0 && segment->shared->channels[channel].gateway_watches))
        doorbell_call_gateway(segment, channel);
}

void spill_publish(void)
{
    static channel_id last_reviewed;
    if (!pool_is_clustered())
        return;

    for (channel_id channel; (channel = demand_take_measured());)
        review(channel);

    // A lease of one channel is in the way of others, so those get their turns too.
    uint32_t end = segment->control->channels.end;
    for (uint32_t count = MIN(end, CHANNELS_REVIEWED_PER_STEP); count > 0; count--) {
        last_reviewed = (last_reviewed + 1) % end;
        review(last_reviewed);
    }
}

// How many more places there are under the clients' cap. An idle lease gives up its own for one.
static int room_under_cap(class_id class)
{
    FOR_EACH_WORKER(worker)
        if (policy_client_room(policy, class) == 0 && leases_channel(worker) &&
            !leases_at(worker)->is_actor && channels_key(leases_channel(worker))->class == class)
            leasing_reclaim(worker);
    return policy_client_room(policy, class);
}

static int find_channel(const struct request *request, bool is_of_tasks, channel_id *channel)
{
    int error = channels_find_serial(request->subject, channel);
    if (!error && (channels_key(*channel)->kind == CHANNEL_TASKS) != is_of_tasks)
        return error_set(WEIR_EINVAL, "the channel is of another kind");
    return error;
}

int spill_set_quota(const struct request *request, uint64_t *quota)
{
    channel_id channel;
    int error = find_channel(request, true, &channel);
    if (error)
        return error;

    int64_t held = channels_at(channel)->outbound_quota;
    int64_t wanted = MIN(request->number, OUTBOUND_MAX);
    if (wanted > held)
        wanted = MIN(wanted, held + room_under_cap(channels_key(channel)->class));

    *quota = MAX(MAX(wanted, MIN(request->least, OUTBOUND_MAX)), 0);
    channels_set_quota(channel, *quota);
    FAULT_POINT(spill_quota_set);
    return 0;
}

static bool may_delegate(channel_id channel)
{
    const struct channel_key *key = channels_key(channel);
    if (key->kind == CHANNEL_GROUP)
        return groups_at(key->as.group)->reserved == 0 && groups_at(key->as.group)->id;
    return key->kind == CHANNEL_PROXY ||
           (!holders_has_actor(channel) && room_under_cap(key->class) > 0);
}

int spill_delegate(const struct request *request, uint64_t *is_delegated)
{
    channel_id channel;
    int error = find_channel(request, false, &channel);
    if (error)
        return error;

    *is_delegated =
        request->number > 0 && (channels_at(channel)->is_delegated || may_delegate(channel));
    channels_set_delegated(channel, *is_delegated);
    return 0;
}

int spill_set_placed(const struct request *request)
{
    channel_id channel;
    int error = find_channel(request, false, &channel);
    if (!error)
        channels_set_placed(channel, request->number);
    return error;
}

int spill_set_actor_deaths(const struct request *request)
{
    channel_id channel;
    int error = channels_find_serial(request->subject, &channel);
    if (!error && channels_actor(channel))
        actors_set_deaths(channels_actor(channel), (int)request->number, request->name);
    return error;
}
