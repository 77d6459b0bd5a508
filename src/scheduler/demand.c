#include "scheduler/demand.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/list.h"
#include "base/text.h"
#include "scheduler/actors.h"
#include "scheduler/catalog.h"
#include "scheduler/dependencies.h"
#include "scheduler/groups.h"
#include "scheduler/leases.h"
#include "scheduler/log.h"
#include "scheduler/pool.h"
#include "scheduler/returns.h"
#include "scheduler/runtime_envs.h"
#include "scheduler/spills.h"
#include "scheduler/tasks.h"
#include "scheduler/why.h"
#include "shm/channel.h"
#include "shm/client_slot.h"
#include "shm/gateway_slot.h"

enum { STARTING_WORKERS_MIN = 8, TASKS_ENDED_AT_ONCE_MAX = 100000 };

struct backlog {
    uint64_t count;
    int64_t oldest_ns;
    uint64_t heads; // changes whenever a task is taken
};

static struct gauge {
    struct backlog backlog;
    uint64_t heads_at_tick;

    // A stream of short tasks may show no backlog at the moment that it is measured, and would then
    // call again at once, and again. So a channel that has called is taken to want one more lease,
    // for as long as its tasks keep moving.
    bool hopeful;

    bool is_reported; // as infeasible
    bool is_resting;  // its runtime environment has failed, and will be tried again
    int64_t waiting_since_ns;

    struct list in_touched;
} gauges[CHANNELS_MAX];

static struct list touched = {&touched, &touched};

void demand_open(channel_id channel)
{
    list_remove(&gauges[channel].in_touched);
    gauges[channel] = (struct gauge){0};
    demand_touch(channel);
}

void demand_touch(channel_id channel)
{
    if (!gauges[channel].in_touched.next)
        list_append(&touched, &gauges[channel].in_touched);
}

void demand_heard(channel_id channel)
{
    gauges[channel].hopeful = true;
    demand_touch(channel);
}

void demand_granted(channel_id channel)
{
    gauges[channel].hopeful = false;
    demand_measure(channel);
}

uint64_t demand_backlog(channel_id channel)
{
    return gauges[channel].backlog.count;
}

bool demand_waits(channel_id channel)
{
    return gauges[channel].waiting_since_ns != 0;
}

lane_id demand_next_lane(channel_id channel, lane_id lane)
{
    queue_id queue = lane >= QUEUES_MAX ? catalog_first_queue(channel) : catalog_next_queue(lane);
    while (queue && !control->queues.lane_channels[queue])
        queue = catalog_next_queue(queue);
    return queue;
}

static void report_garbled(lane_id lane)
{
    if (lane < QUEUES_MAX) {
        client_slot_report_garbage(segment, control->queues.at[lane].client);
        return;
    }

    log_line("the scheduler's own lane has been overwritten; restarting to rebuild it");
    _Exit(EXIT_FAILURE);
}

static struct backlog measure_lanes(channel_id channel)
{
    struct backlog backlog = {.oldest_ns = NEVER_NS};

    FOR_EACH_LANE(lane, channel) {
        struct lane_front front;
        uint64_t depth;
        enum lane_sight sight = lane_measure(segment, lane, &front, &depth);
        if (sight == LANE_GARBLED)
            report_garbled(lane);
        if (sight == LANE_READY)
            backlog.oldest_ns = MIN(backlog.oldest_ns, task_at(segment, front.id)->submitted_ns);

        backlog.count += depth;
        backlog.heads += front.head.word;
    }

    backlog.oldest_ns = past_ns(backlog.oldest_ns);
    return backlog;
}

// An actor wants its one lease whether or not it has tasks.
static struct demand count_demand(channel_id channel, struct holders *holders)
{
    struct gauge *gauge = &gauges[channel];
    *holders = leases_count_holders(channel);
    gauge->backlog = measure_lanes(channel);

    if (channel_actor(key_of(channel)))
        return (struct demand){.count = holders->count == 0 && catalog_is_open(channel)};
    return (struct demand){
        .count = gauge->backlog.count - MIN(gauge->backlog.count, (uint64_t)holders->idle),
        .hopeful = gauge->hopeful && holders->count > 0,
        .oldest_ns = gauge->backlog.oldest_ns,
    };
}

struct refusal {
    weir_status status;
    const char *message;
};

static bool refuse_task(weir_task id, void *context)
{
    const struct refusal *refusal = context;
    tasks_refuse(id, refusal->status, refusal->message);
    return true;
}

// Says so once in the log. Returns the reason, or NULL if the channel's tasks can run somewhere.
static const char *infeasibility(channel_id channel)
{
    static char reason[MESSAGE_SIZE];
    struct obstacle obstacle = why_channel(channel);
    bool was_reported = gauges[channel].is_reported;
    gauges[channel].is_reported = why_is_infeasible(channel, &obstacle);
    if (!gauges[channel].is_reported)
        return NULL;

    why_obstacle(channel, &obstacle, stpcpy(reason, "infeasible: "), sizeof reason / 2);
    if (control_is_clustered(control) && placement_may_leave(&key_of(channel)->placement) &&
        !channel_group(key_of(channel)))
        text_copy(strchr(reason, '\0'), sizeof reason / 2, "; no other node would do");
    if (!was_reported)
        log_line("work of class \"%s\" is %s", control->classes.at[key_of(channel)->class].name,
                 reason);
    return reason;
}

// Why the channel's tasks are to fail rather than wait; a NULL message if they are not.
static struct refusal find_refusal(channel_id channel, const struct holders *holders)
{
    const struct channel_key *key = key_of(channel);
    const char *message = infeasibility(channel);
    if (channel_group(key) && !control->groups.at[channel_group(key)].id)
        return (struct refusal){WEIR_CANCELLED, "cancelled: its group was removed"};
    if (message && key->as.work.fail_if_infeasible)
        return (struct refusal){WEIR_INFEASIBLE, message};
    if (actors_epitaph(channel))
        return (struct refusal){WEIR_ACTOR_DIED, actors_epitaph(channel)};

    runtime_envs_is_resting(key->as.work.runtime_env, &message);
    return (struct refusal){WEIR_NOT_STARTED,
                            holders->count == holders->preparing ? message : NULL};
}

// Whether a worker that is started now would be of any use.
static bool may_start_worker(channel_id channel, const struct holders *holders)
{
    struct refusal refusal = find_refusal(channel, holders);
    if (refusal.message)
        FOR_EACH_LANE(lane, channel)
            lane_walk(segment, lane, TASKS_ENDED_AT_ONCE_MAX, refuse_task, &refusal);

    // A flood of short tasks may be over before the first new workers are up.
    int64_t cpus = control->totals.of[RESOURCE_CPU] / AMOUNT_ONE;
    gauges[channel].is_resting =
        runtime_envs_is_resting(key_of(channel)->as.work.runtime_env, &(const char *){0});
    return !refusal.message && !gauges[channel].is_resting &&
           holders->preparing < MAX(cpus, STARTING_WORKERS_MIN);
}

static bool is_any(struct demand demand)
{
    return demand.count > 0 || demand.hopeful;
}

static struct demand measure_group(channel_id channel)
{
    group_id group = channel_group(key_of(channel));
    bool wants_more = groups_settle(group);
    if (wants_more && control->groups.at[group].reserved == 0)
        infeasibility(channel);
    return (struct demand){.count = wants_more, .oldest_ns = control->groups.at[group].opened_ns};
}

static struct demand measure_queues(channel_id channel)
{
    struct channel *found = &shared->channels[channel];
    const struct backlog *backlog = &gauges[channel].backlog;
    if (!catalog_is_open(channel))
        leases_dismiss(channel);

    gauges[channel].is_resting = false;
    struct holders holders;
    struct demand demand = count_demand(channel, &holders);
    bool has_actor = channel_actor(key_of(channel)) && holders.count > 0;
    if (!is_any(demand) && !has_actor && found->wanted) {
        channel_set_wanted(found, false);
        demand = count_demand(channel, &holders);
    }

    // The submitter may have counted on a worker that has since lost its lease.
    if (backlog->count > 0 && holders.idle > 0 && !channel_has_spinner(found))
        leases_wake_idle(channel, backlog->count);
    if ((is_any(demand) || (backlog->count > 0 && holders.count == 0)) &&
        !may_start_worker(channel, &holders))
        demand = (struct demand){0};

    channel_set_wanted(found,
                       is_any(demand) || has_actor || (found->wanted && holders.preparing > 0));
    return demand;
}

bool demand_measure(channel_id channel)
{
    list_remove(&gauges[channel].in_touched);
    struct demand demand =
        is_groups_own(channel) ? measure_group(channel) : measure_queues(channel);

    // An actor has been waiting since it was first seen to.
    struct gauge *gauge = &gauges[channel];
    gauge->waiting_since_ns = is_any(demand) ? gauge->waiting_since_ns ?: now_ns : 0;
    demand.oldest_ns = is_any(demand) ? demand.oldest_ns ?: gauge->waiting_since_ns : 0;

    if (is_any(demand) && spills_is_elsewhere(channel))
        demand = (struct demand){0};

    policy_set_demand(policy, channel, demand);
    return is_any(demand);
}

void demand_update(void)
{
    while (!list_is_empty(&touched)) {
        struct gauge *gauge = LIST_OWNER(touched.next, struct gauge, in_touched);
        channel_id channel = gauge - gauges;

        list_remove(&gauge->in_touched);
        if (control->channels.at[channel].live)
            demand_measure(channel);
    }
}

static bool expire_in_order(weir_task id, void *context)
{
    (void)context;
    return tasks_expire(id);
}

static bool expire_any(weir_task id, void *context)
{
    (void)context;
    tasks_expire(id);
    return true;
}

// Returns whether any of the channel's queues has a deadline.
static bool enforce_deadlines(channel_id channel)
{
    bool any = false;
    FOR_EACH_QUEUE(queue, channel) {
        if (control->queues.at[queue].terms.deadline_ns == 0)
            continue;

        any = true;
        if (control->queues.lane_channels[queue])
            lane_walk(segment, queue, TASKS_ENDED_AT_ONCE_MAX, expire_in_order, NULL);
    }

    // In this one the queues are mixed.
    if (any)
        lane_walk(segment, lane_of_channel(channel), TASKS_ENDED_AT_ONCE_MAX, expire_any, NULL);
    return any;
}

// Tasks that wait for others are in no lane. Returns whether any of them has a deadline.
static bool expire_dependents(channel_id channel)
{
    bool any = false;
    FOR_EACH_QUEUE(queue, channel) {
        if (control->queues.at[queue].terms.deadline_ns && dependencies_count_waiting(queue) > 0) {
            dependencies_visit_waiting(queue, expire_any, NULL);
            any = true;
        }
    }
    return any;
}

static bool is_empty(queue_id queue)
{
    const struct queue_entry *entry = &control->queues.at[queue];
    struct lane_front front;
    return lane_peek(segment, queue, &front) == LANE_EMPTY &&
           lane_peek(segment, lane_of_channel(entry->channel), &front) == LANE_EMPTY &&
           dependencies_count_waiting(queue) == 0 && !tasks_any_running(entry->client, queue);
}

// A task whose priority changes moves between a queue and its variants, so they drain as one.
static bool is_drained(queue_id queue)
{
    if (control->queues.at[queue].parent || !is_empty(queue))
        return false;

    FOR_EACH_LIVE(variant, control->queues)
        if (control->queues.at[variant].parent == queue && !is_empty(variant))
            return false;
    return true;
}

// A task may be between two hands at one tick, but not at two. Returns whether to look again.
static bool spend_drained_queues(channel_id channel)
{
    static bool seemed_drained[QUEUES_MAX];
    bool any = false;

    FOR_EACH_QUEUE(queue, channel) {
        bool seems = control->queues.at[queue].phase == QUEUE_CLOSING && is_drained(queue);
        if (seems && seemed_drained[queue])
            catalog_spend_queue(queue);
        seemed_drained[queue] = seems;
        any |= seems;
    }
    return any;
}

static bool tick_channel(channel_id channel)
{
    struct gauge *gauge = &gauges[channel];
    bool has_deadline = enforce_deadlines(channel);
    bool dependents_have_deadline = expire_dependents(channel);
    bool is_closing = spend_drained_queues(channel);
    bool moved = measure_lanes(channel).heads != gauge->heads_at_tick;
    returns_reclaim(channel);

    gauge->hopeful &= moved;
    if (!moved && gauge->backlog.count > 0)
        leases_repeat_wakeups(channel, gauge->backlog.count);

    demand_measure(channel);
    bool waits = demand_waits(channel);
    gauge->hopeful |= waits && moved;
    gauge->heads_at_tick = gauge->backlog.heads;

    // What waits for the policy alone needs no ticks, unless it could preempt an idle actor or
    // group: whatever else unblocks it will be an event, or comes from a task that keeps the ticks
    // going.

    int holders = leases_count_holders(channel).count;
    return moved || is_closing || dependents_have_deadline || gauge->is_resting ||
           (gauge->backlog.count > 0 && !waits) ||
           (gauge->backlog.count > 0 && (has_deadline || holders > 0)) ||
           (waits && policy_awaits_victims(policy, channel));
}

bool demand_tick(void)
{
    bool active = false;
    FOR_EACH_LIVE(channel, control->channels)
        active |= tick_channel(channel);
    return active;
}
