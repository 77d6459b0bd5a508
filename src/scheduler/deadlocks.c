#include "scheduler/deadlocks.h"

#include <inttypes.h>

#include "scheduler/dependencies.h"
#include "scheduler/leases.h"
#include "scheduler/lending.h"
#include "scheduler/log.h"
#include "scheduler/pool.h"
#include "scheduler/spills.h"
#include "scheduler/tasks.h"
#include "scheduler/why.h"
#include "shm/client_slot.h"
#include "shm/completions.h"
#include "shm/worker_slot.h"

enum { WAITS_MAX = 4 * WORKER_SLOTS_MAX, DEPENDENCY_STEPS_MAX = 1000 };

static struct wait waits[WAITS_MAX];
static weir_task awaited_tasks[WAITS_MAX];
static int wait_count;

// Another node may take the task, unless a client's cap is what stops it.
static bool may_spill(channel_id channel)
{
    const struct channel_key *key = key_of(channel);
    bool is_tied = leases_has_actor(channel) || control->groups.at[channel_group(key)].reserved > 0;
    return spills_is_elsewhere(channel) ||
           (!is_tied && spills_may_reach(channel) && policy_client_room(policy, key->class) > 0);
}

// Each returns false if the wait may end, for all that we know.
static bool add_wait(worker_id waiter, weir_task id)
{
    // A task that waits for its dependencies is stuck if any one of them is.
    for (int steps = 0; steps < DEPENDENCY_STEPS_MAX && tasks_state(id).phase == TASK_HELD; steps++)
        id = dependencies_awaited(id, &(weir_task){0});

    worker_id runner = tasks_worker(id);
    const struct queue_entry *queue = tasks_queue(id);
    bool is_queued = tasks_state(id).phase == TASK_QUEUED && queue && !may_spill(queue->channel);
    if (wait_count == WAITS_MAX || !(runner ? control->workers.at[runner].channel : is_queued))
        return false;

    awaited_tasks[wait_count] = id;
    waits[wait_count++] = (struct wait){waiter, runner != 0, runner ?: queue->channel};
    return true;
}

struct survey {
    worker_id waiter;
    client_id client;
    bool may_end;
};

static bool survey_task(weir_task id, void *context)
{
    struct survey *survey = context;
    client_id owner;
    if (tasks_owner(id, &owner) && owner == survey->client)
        survey->may_end |= !add_wait(survey->waiter, id);
    return !survey->may_end;
}

static bool add_waits_for_any(worker_id waiter, client_id client)
{
    int first = wait_count;
    struct survey survey = {waiter, client, false};

    FOR_EACH_LIVE(queue, control->queues) {
        const struct queue_entry *entry = &control->queues.at[queue];
        if (entry->client != client)
            continue;

        survey.may_end |= shared->gateway_slot.away[queue] > 0;

        // The tasks of its own lane all have the same obstacle, so the first will do for them.
        struct lane_front front;
        if (lane_peek(segment, queue, &front) == LANE_READY)
            survey_task(front.id, &survey);
        if (dependencies_count_waiting(queue) > 0)
            dependencies_visit_waiting(queue, survey_task, &survey);
        survey.may_end |= lane_walk(segment, lane_of_channel(entry->channel), WAITS_MAX,
                                    survey_task, &survey) == WAITS_MAX;
    }

    FOR_EACH_LIVE(worker, control->workers)
        survey_task(worker_slot_task(segment, worker), &survey);
    return !survey.may_end && wait_count > first && !completions_posted(segment, client);
}

static void list_waits(void)
{
    bool may_go_on[WORKER_SLOTS_MAX] = {0};
    wait_count = 0;

    FOR_EACH_LIVE(client, control->clients) {
        worker_id worker = lending_worker(client);
        weir_task awaited = shared->client_slots[client].awaited;
        if (!worker)
            continue;

        bool is_known = shared->client_slots[client].blocked == 1 && awaited != AWAITS_TIME &&
                        (awaited == AWAITS_ANY_TASK ? add_waits_for_any(worker, client)
                                                    : add_wait(worker, awaited));
        may_go_on[worker] |= !is_known;
    }

    int kept = 0;
    for (int i = 0; i < wait_count; i++) {
        awaited_tasks[kept] = awaited_tasks[i];
        waits[kept] = waits[i];
        kept += !may_go_on[waits[i].lease];
    }
    wait_count = kept;
}

void deadlocks_tick(void)
{
    // The picture is not of one instant, so it must be the same twice running.
    static weir_task suspect;

    lending_touch();
    lending_update();
    list_waits();

    struct obstacle cause;
    int index = wait_count > 0 ? policy_find_deadlock(policy, waits, wait_count, &cause) : -1;
    weir_task last_suspect = suspect;
    suspect = index < 0 ? 0 : awaited_tasks[index];
    if (!suspect || suspect != last_suspect)
        return;

    char obstacle[MESSAGE_SIZE / 2] = "it is waiting too";
    char message[MESSAGE_SIZE];
    if (!waits[index].for_lease)
        why_obstacle(waits[index].target, &cause, obstacle, sizeof obstacle);
    snprintf(message, sizeof message,
             "deadlock: task %" PRIu64
             " waits for this one, but %s, and every task in the way is waiting",
             (weir_task)shared->worker_slots[waits[index].lease].task, obstacle);

    log_line("task %" PRIu64 ": %s", suspect, message);
    control->counters.deadlocks++;
    if (waits[index].for_lease)
        tasks_end(suspect, WEIR_DEADLOCKED, message);
    else
        tasks_refuse(suspect, WEIR_DEADLOCKED, message);
}
