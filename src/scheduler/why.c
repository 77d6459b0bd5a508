#include "scheduler/why.h"

#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "scheduler/demand.h"
#include "scheduler/dependencies.h"
#include "scheduler/leases.h"
#include "scheduler/lending.h"
#include "scheduler/pool.h"
#include "scheduler/spills.h"
#include "scheduler/tasks.h"
#include "shm/gateway_slot.h"

enum { AHEAD_COUNTED_MAX = 1000000 };

static struct obstacle explain(channel_id channel)
{
    return spills_is_elsewhere(channel) ? (struct obstacle){.kind = OBSTACLE_ELSEWHERE}
                                        : policy_explain(policy, channel);
}

static bool rules_this_node_out(const struct obstacle *obstacle)
{
    return obstacle->kind == OBSTACLE_INFEASIBLE || obstacle->kind == OBSTACLE_ELSEWHERE;
}

struct obstacle why_channel(channel_id channel)
{
    struct obstacle obstacle = explain(channel);
    if (obstacle.kind != OBSTACLE_BUNDLE)
        return obstacle;

    struct obstacle of_group = explain(control->groups.at[channel_group(key_of(channel))].channel);
    return rules_this_node_out(&of_group) ? of_group : obstacle;
}

bool why_is_infeasible(channel_id channel, const struct obstacle *obstacle)
{
    return rules_this_node_out(obstacle) && !spills_may_reach(channel);
}

static void describe_elsewhere(channel_id channel, char *text, size_t size)
{
    const struct channel_key *key = key_of(channel);
    const char *selector = key->placement.selector;

    if (channel_actor(key) && control->channels.at[channel].placed)
        snprintf(text, size, "its actor is busy, on another node");
    else if (channel_group(key))
        snprintf(text, size, "its group %s",
                 control_is_clustered(control)
                     ? (spills_may_reach(channel)
                            ? "is waiting for room on the cluster's nodes"
                            : "needs more nodes, or larger ones, than the cluster has")
                     : "needs other nodes, and the pool has joined no cluster");
    else if (*selector)
        snprintf(text, size, "it is for a node that matches \"%s\"%s", selector,
                 control_is_clustered(control) ? "" : ", and the pool has joined no cluster");
    else
        snprintf(text, size, "it is for the cluster to place");
}

static void describe_shortage(const char *who, const struct obstacle *obstacle, char *text,
                              size_t size)
{
    const char *name = control->resource_names[obstacle->resource];
    if (obstacle->resource == RESOURCE_WORKER) {
        snprintf(text, size,
                 "%s needs more workers than are left of the %" PRId64 " allowed (workers_max)",
                 who, obstacle->total);
        return;
    }

    int length = snprintf(text, size, "%s needs %s=%s, and ", who, name,
                          resources_figure(name, obstacle->need).text);
    if (obstacle->kind == OBSTACLE_INFEASIBLE && obstacle->need > obstacle->total)
        snprintf(text + length, size - length, "%s has %s",
                 control_is_clustered(control) ? "this node" : "the pool",
                 obstacle->total ? resources_figure(name, obstacle->total).text : "none");
    else
        snprintf(text + length, size - length, "%s of %s is free%s",
                 resources_figure(name, obstacle->free).text,
                 resources_figure(name, obstacle->total).text,
                 obstacle->free >= obstacle->need ? ", but not in pieces that fit" : "");
}

static void describe_bundle(const struct channel_key *key, char *text, size_t size)
{
    const struct group_entry *group = &control->groups.at[channel_group(key)];
    struct obstacle obstacle = policy_explain(policy, group->channel);
    int length = snprintf(text, size, "it is in bundle %u, and its group has %u of %u",
                          key->as.work.bundle, (unsigned)group->kept, group->count);
    if (obstacle.kind == OBSTACLE_SHORTAGE)
        describe_shortage("; for more, the group", &obstacle, text + length, size - length);
}

void why_obstacle(channel_id channel, const struct obstacle *obstacle, char *text, size_t size)
{
    const struct channel_key *key = key_of(channel);
    const char *class = control->classes.at[key->class].name;

    switch (obstacle->kind) {
    case OBSTACLE_INFEASIBLE:
    case OBSTACLE_SHORTAGE:
        describe_shortage(channel_group(key) && obstacle->kind == OBSTACLE_INFEASIBLE ? "its group"
                                                                                      : "it",
                          obstacle, text, size);
        break;
    case OBSTACLE_ELSEWHERE:
        describe_elsewhere(channel, text, size);
        break;
    case OBSTACLE_BUNDLE:
        describe_bundle(key, text, size);
        break;
    case OBSTACLE_CAP:
        if (leases_has_actor(channel))
            snprintf(text, size, "its actor is busy");
        else if (obstacle->cap == 0)
            snprintf(text, size, "class \"%s\" is paused (its cap is 0)", class);
        else
            snprintf(text, size, "class \"%s\" is at its cap (%d of %d running)", class,
                     obstacle->count, obstacle->cap);
        break;
    case OBSTACLE_SOFT_CAP:
        snprintf(text, size,
                 "class \"%s\" is at its soft cap (%d of %d running or blocked); one more may "
                 "start in %s",
                 class, obstacle->count, obstacle->cap,
                 units_duration(obstacle->until_ns - now_ns).text);
        break;
    case OBSTACLE_HELD:
        snprintf(text, size, "what it needs is held for work that goes before it");
        break;
    case OBSTACLE_NONE:
        snprintf(text, size, "a worker is on its way");
        break;
    }
}

struct search {
    weir_task id;
    uint64_t ahead;
};

static bool count_ahead(weir_task id, void *context)
{
    struct search *search = context;
    search->ahead += id != search->id;
    return id != search->id;
}

static weir_reason explain_queued(weir_task id, lane_id lane, channel_id channel, char *text,
                                  size_t size)
{
    struct holders holders = leases_count_holders(channel);
    struct obstacle obstacle = why_channel(channel);
    struct search search = {.id = id};
    lane_walk(segment, lane % LANES_MAX, AHEAD_COUNTED_MAX, count_ahead, &search);

    if (search.ahead < (uint64_t)holders.idle)
        obstacle.kind = OBSTACLE_NONE;
    else if (channel_actor(key_of(channel)) && holders.count > 0)
        obstacle.kind = OBSTACLE_CAP;

    char clause[MESSAGE_SIZE / 2];
    why_obstacle(channel, &obstacle, clause, sizeof clause);
    if (why_is_infeasible(channel, &obstacle)) {
        snprintf(text, size, "%s", clause);
        return WEIR_WAITS_INFEASIBLE;
    }
    snprintf(text, size, "%s; %" PRIu64 "%s ahead", clause, search.ahead,
             search.ahead == AHEAD_COUNTED_MAX ? " or more" : "");
    if (obstacle.kind == OBSTACLE_CAP)
        return leases_has_actor(channel) ? WEIR_WAITS_FOR_ACTOR : WEIR_WAITS_FOR_CAP;
    if (obstacle.kind == OBSTACLE_ELSEWHERE)
        return control->channels.at[channel].placed && !is_groups_own(channel)
                   ? WEIR_WAITS_FOR_ACTOR
                   : WEIR_WAITS_FOR_NODE;
    return obstacle.kind ? WEIR_WAITS_FOR_RESOURCES : WEIR_WAITS_FOR_WORKER;
}

static void explain_running(worker_id worker, union task_state state, char *text, size_t size)
{
    int64_t started_ns = past_ns(shared->worker_slots[worker].started_ns);
    const char *remark =
        state.phase == TASK_ENDING
            ? state.status == STATUS_PREEMPTED ? "; it is being preempted" : "; it is being ended"
        : control->workers.at[worker].lends ? "; it is waiting for other tasks"
                                            : "";
    snprintf(text, size, "on worker %d for %s, attempt %d%s", control->workers.at[worker].pid,
             units_duration(now_ns - started_ns).text, (int)state.retries + 1, remark);
}

int why_task(weir_task id, struct task_report *report)
{
    char *text = report->clause;
    size_t size = sizeof report->clause;
    weir_info *info = &report->info;
    // It may have been submitted a moment ago.
    tasks_review(id);
    const struct queue_entry *queue = tasks_queue(id);
    if (queue)
        demand_touch(queue->channel);
    leases_schedule();

    union task_state state = tasks_state(id);
    worker_id worker = tasks_worker(id);
    if (state.phase == TASK_FREE)
        return task_error_stale(id);

    info->attempt = state.retries + 1;
    info->submitted_ns = task_at(segment, id)->submitted_ns;
    info->started_ns = worker ? shared->worker_slots[worker].started_ns : 0;
    info->state = state.phase == TASK_FINISHED ? WEIR_FINISHED
                  : state.phase <= TASK_QUEUED || dependencies_awaited(id, &(weir_task){0})
                      ? WEIR_WAITING
                      : WEIR_RUNNING;
    if (state.phase == TASK_FINISHED)
        snprintf(text, size, "%s", status_name(state.status));
    else if (state.phase == TASK_DRAFT)
        snprintf(text, size, "it is reserved, and not yet committed");
    else if (state.phase == TASK_SPILLED)
        snprintf(text, size, "on another node");
    else if (worker)
        explain_running(worker, state, text, size);
    else if (state.phase == TASK_QUEUED && queue)
        info->reason = explain_queued(id, state.owner, queue->channel, text, size);
    else if (dependencies_awaited(id, &(weir_task){0}))
        snprintf(text, size, "it depends on task %" PRIu64 ", which has not finished",
                 dependencies_awaited(id, &(weir_task){0}));
    else
        snprintf(text, size, "it is changing hands");
    return 0;
}
