#include "scheduler/demand.h"

#include <stdlib.h>

#include "base/list.h"
#include "scheduler/catalog.h"
#include "scheduler/identities.h"
#include "scheduler/leases.h"
#include "scheduler/log.h"
#include "scheduler/pool.h"
#include "scheduler/tasks.h"
#include "shm/channel.h"
#include "shm/desk.h"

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

lane_id demand_next_lane(channel_id channel, lane_id lane)
{
    queue_id queue = lane >= QUEUES_MAX ? catalog_first_queue(channel) : catalog_next_queue(lane);
    while (queue && !books->lane_channels[queue])
        queue = catalog_next_queue(queue);
    return queue;
}

static void report_garbled(lane_id lane)
{
    if (lane < QUEUES_MAX) {
        desk_report_garbage(segment, books->queues.at[lane].client);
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

    backlog.oldest_ns = MAX(MIN(backlog.oldest_ns, now_ns), 0);
    return backlog;
}

static uint64_t count_demand(channel_id channel, struct holders *holders)
{
    struct gauge *gauge = &gauges[channel];
    *holders = leases_count_holders(channel);
    gauge->backlog = measure_lanes(channel);

    uint64_t idle = holders->idle;
    return gauge->backlog.count > idle ? gauge->backlog.count - idle
                                       : gauge->hopeful && holders->count > 0;
}

static bool fail_unstartable(weir_task id, void *message)
{
    tasks_refuse(id, WEIR_NOT_STARTED, message);
    return true;
}

// Whether a worker that is started now would be of any use.
static bool may_start_worker(channel_id channel, const struct holders *holders)
{
    // A flood of short tasks may be over before the first new workers are up.
    int64_t cpus = books->totals.of[RESOURCE_CPU] / AMOUNT_ONE;
    if (holders->preparing >= MAX(cpus, STARTING_WORKERS_MIN))
        return false;

    const char *message;
    if (!identities_is_resting(books->channels.at[channel].identity, &message))
        return true;

    if (message && holders->count == holders->preparing)
        FOR_EACH_LANE(lane, channel)
            lane_walk(segment, lane, TASKS_ENDED_AT_ONCE_MAX, fail_unstartable, (void *)message);
    return false;
}

bool demand_measure(channel_id channel)
{
    struct channel *shared = &board->channels[channel];
    struct gauge *gauge = &gauges[channel];
    list_remove(&gauge->in_touched);

    struct holders holders;
    uint64_t demand = count_demand(channel, &holders);
    if (demand == 0 && shared->wanted) {
        channel_set_wanted(shared, false);
        demand = count_demand(channel, &holders);
    }

    // The submitter may have counted on a worker that has since lost its lease.
    if (gauge->backlog.count > 0 && holders.idle > 0 && !channel_has_lookout(shared))
        leases_wake_idle(channel, gauge->backlog.count);

    if (demand > 0 && !may_start_worker(channel, &holders))
        demand = 0;
    channel_set_wanted(shared, demand > 0 || (shared->wanted && holders.preparing > 0));
    policy_set_demand(policy, channel, demand, demand ? gauge->backlog.oldest_ns : 0);
    return demand > 0;
}

void demand_update(void)
{
    while (!list_is_empty(&touched)) {
        struct gauge *gauge = LIST_OWNER(touched.next, struct gauge, in_touched);
        channel_id channel = gauge - gauges;

        list_remove(&gauge->in_touched);
        if (books->channels.at[channel].live)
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
        if (books->queues.at[queue].terms.deadline_ns == 0)
            continue;

        any = true;
        if (books->lane_channels[queue])
            lane_walk(segment, queue, TASKS_ENDED_AT_ONCE_MAX, expire_in_order, NULL);
    }

    // In this one the queues are mixed.
    if (any)
        lane_walk(segment, lane_of_channel(channel), TASKS_ENDED_AT_ONCE_MAX, expire_any, NULL);
    return any;
}

static bool tick_channel(channel_id channel)
{
    struct gauge *gauge = &gauges[channel];
    bool has_deadline = enforce_deadlines(channel);
    bool moved = measure_lanes(channel).heads != gauge->heads_at_tick;

    gauge->hopeful &= moved;
    if (!moved && gauge->backlog.count > 0)
        leases_repeat_wakeups(channel, gauge->backlog.count);

    bool waits = demand_measure(channel);
    gauge->hopeful |= waits && moved;
    gauge->heads_at_tick = gauge->backlog.heads;

    // What waits for the policy alone needs no ticks: whatever unblocks it will be an event.
    return moved || (gauge->backlog.count > 0 &&
                     (has_deadline || !waits || leases_count_holders(channel).count > 0));
}

bool demand_tick(void)
{
    bool active = false;
    FOR_EACH_LIVE(channel, books->channels)
        active |= tick_channel(channel);
    return active;
}
