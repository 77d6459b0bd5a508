#include "scheduler/tasks.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/fault.h"
#include "base/process.h"
#include "base/text.h"
#include "scheduler/catalog.h"
#include "scheduler/dependencies.h"
#include "scheduler/detached.h"
#include "scheduler/memory.h"
#include "scheduler/pool.h"
#include "scheduler/returns.h"
#include "scheduler/workers.h"
#include "shm/gateway_slot.h"
#include "shm/worker_slot.h"

// A task changes state a few times at most, unless something is scribbling on it.
enum { SWAPS_MAX = 16 };

// Why each worker's task is being ended, for its result. A new scheduler has only the status.
static char reasons[WORKER_SLOTS_MAX][MESSAGE_SIZE];

bool tasks_owner(weir_task id, client_id *client)
{
    return block_page_owner(segment, task_cell(id) / UNIT_CELLS, client);
}

union task_state tasks_locate(weir_task id, client_id *client)
{
    return tasks_owner(id, client) ? task_state(task_at(segment, id), id)
                                   : (union task_state){.phase = TASK_FREE};
}

union task_state tasks_state(weir_task id)
{
    return tasks_locate(id, &(client_id){0});
}

const struct queue_entry *tasks_queue(weir_task id)
{
    client_id client;
    if (!tasks_owner(id, &client))
        return NULL;

    const struct queue_entry *queue = &control->queues.at[task_at(segment, id)->queue % QUEUES_MAX];
    return queue->live && queue->client == client ? queue : NULL;
}

static bool is_present(client_id client)
{
    return client == CLIENT_POOL || control->clients.at[client].phase == CLIENT_CONNECTED;
}

// The task must be the scheduler's to write: HELD, or a dead worker's.
static void wipe_output(weir_task id)
{
    struct task *task = task_at(segment, id);
    block_give(segment, task->output_block, id);
    task_clear_output(task);
}

static void write_message(weir_task id, client_id client, const char *message)
{
    struct task *task = task_at(segment, id);
    size_t size = strlen(message) + 1;

    unsigned char *bytes = NULL;
    if (size > TASK_INLINE_SIZE &&
        memory_take(client, size, MEMORY_FOR_RESULT, id, &task->output_block) == 0)
        bytes = block_bytes(segment, task->output_block, id, size);
    if (!bytes) {
        bytes = task->bytes;
        size = MIN(size, TASK_INLINE_SIZE);
    }

    bytes[size - 1] = '\0';
    text_copy((char *)bytes, size, message);
    task->output_size = size;
    task->output_kind = OUTPUT_MESSAGE;
}

void tasks_finish(weir_task id, union task_state state, weir_status status, int code,
                  const char *message)
{
    client_id client = CLIENT_POOL;
    tasks_owner(id, &client);

    wipe_output(id);
    task_at(segment, id)->code = code;
    if (message && is_present(client))
        write_message(id, client, message);
    task_move(segment, client, id, state, task_next(state, TASK_FINISHED, 0, status));
}

static void requeue(weir_task id, client_id client, union task_state held)
{
    const struct queue_entry *queue = tasks_queue(id);
    if (!queue || !is_present(client)) {
        tasks_finish(id, held, WEIR_CANCELLED, 0, NULL);
        return;
    }

    weir_task failed;
    dependencies_enter(id);
    if (dependencies_awaited(id, &failed))
        return;
    if (failed) {
        union task_state state = tasks_state(failed);
        error_describe("it depends on task %" PRIu64 ", whose status is: %s", failed,
                       state.phase == TASK_FINISHED ? status_name(state.status) : "gone");
        tasks_finish(id, held, WEIR_DEPENDENCY_FAILED, 0, error_detail());
        return;
    }

    if (!returns_prepare(queue->channel)) {
        tasks_finish(id, held, WEIR_NOT_STARTED, ENOMEM, error_detail());
        return;
    }

    wipe_output(id);
    union task_state queued =
        task_next(held, TASK_QUEUED, lane_of_channel(queue->channel), held.status);
    if (task_swap(task_at(segment, id), held, queued)) {
        FAULT_POINT(task_requeued);
        returns_push(queue->channel, id);
        control->counters.tasks_requeued += held.retries > 0;
    }
}

void tasks_review(weir_task id)
{
    client_id client;
    union task_state state = tasks_locate(id, &client);

    if (state.phase == TASK_HELD && state.status && state.status != STATUS_PREEMPTED)
        tasks_finish(id, state, state.status, 0, NULL);
    else if (state.phase == TASK_HELD)
        requeue(id, client, state);
    else if (state.phase == TASK_FINISHED && client == CLIENT_POOL)
        detached_finished(id);
}

void tasks_refuse(weir_task id, weir_status status, const char *message)
{
    union task_state state = tasks_state(id);
    union task_state held = task_next(state, TASK_HELD, 0, status);
    bool waits = state.phase == TASK_QUEUED || (state.phase == TASK_HELD && !state.status);
    if (!waits || !task_swap(task_at(segment, id), state, held))
        return;

    FAULT_POINT(task_held);
    tasks_finish(id, held, status, 0, message);
}

bool tasks_expire(weir_task id)
{
    const struct queue_entry *queue = tasks_queue(id);
    const struct task *task = task_at(segment, id);
    if (!queue || queue->terms.deadline_ns == 0 || !task_has_never_run(task_state(task, id)) ||
        now_ns <= time_after(task->submitted_ns, queue->terms.deadline_ns))
        return false;

    tasks_refuse(id, WEIR_MISSED_DEADLINE, NULL);
    return true;
}

static bool is_really_running(weir_task id, union task_state state)
{
    return task_is_with_worker(state, state.owner) && state.owner < WORKER_SLOTS_MAX &&
           control->workers.at[state.owner].live && shared->worker_slots[state.owner].task == id;
}

// The swap comes before the signal. A worker that finds it claims nothing more, so the signal
// cannot hit another task.
static bool end_running(weir_task id, union task_state state, int status)
{
    if (!task_swap(task_at(segment, id), state, task_next(state, TASK_ENDING, state.owner, status)))
        return false;

    FAULT_POINT(task_ending);
    reasons[state.owner][0] = '\0';
    workers_terminate(state.owner);
    return true;
}

worker_id tasks_worker(weir_task id)
{
    union task_state state = tasks_state(id);
    return is_really_running(id, state) ? state.owner : 0;
}

worker_id tasks_end(weir_task id, int status, const char *message)
{
    union task_state state = tasks_state(id);
    if (state.phase != TASK_RUNNING || !is_really_running(id, state) ||
        !end_running(id, state, status))
        return 0;

    text_copy(reasons[state.owner], MESSAGE_SIZE, message ?: "");
    return state.owner;
}

const char *tasks_reason(worker_id worker)
{
    return *reasons[worker] ? reasons[worker] : NULL;
}

static int cancel(weir_task id, bool even_running)
{
    for (int swaps = 0; swaps < SWAPS_MAX; swaps++) {
        client_id client;
        union task_state state = tasks_locate(id, &client);
        if (state.phase == TASK_FREE)
            return task_error_stale(id);
        if (state.phase == TASK_DRAFT)
            return error_set(WEIR_EINVAL, "the task is only reserved; weir_release() drops it");

        if (state.phase == TASK_FINISHED)
            return 0;
        if (state.phase == TASK_SPILLED && gateway_slot_cancel(segment, id, state))
            return 0;
        if (state.phase == TASK_SPILLED)
            continue;

        if (state.phase == TASK_HELD)
            wipe_output(id);
        if (is_really_running(id, state)
                ? !even_running || end_running(id, state, WEIR_CANCELLED)
                : task_move(segment, client, id, state,
                            task_next(state, TASK_FINISHED, 0, WEIR_CANCELLED)))
            return 0;
    }
    return error_set(WEIR_EAGAIN, "the task will not keep still");
}

int tasks_cancel(weir_task id)
{
    return cancel(id, true);
}

static int error_not_waiting(weir_task id)
{
    return error_set(WEIR_ELATE, "task %" PRIu64 " is not waiting", id);
}

int tasks_withdraw(weir_task id)
{
    client_id client;
    union task_state state = tasks_locate(id, &client);
    if (state.phase == TASK_FREE)
        return task_error_stale(id);
    if (state.phase == TASK_HELD)
        wipe_output(id);

    // The same answer, if the last scheduler did it and died.
    bool waits = state.phase == TASK_QUEUED || state.phase == TASK_HELD;
    if (waits ? task_move(segment, client, id, state,
                          task_next(state, TASK_FINISHED, 0, WEIR_CANCELLED))
              : state.phase == TASK_FINISHED && state.status == WEIR_CANCELLED)
        return 0;
    return error_not_waiting(id);
}

// Ending a departed client's task would take the actor's state from those that remain.
static bool is_shared_actor(channel_id channel)
{
    FOR_EACH_QUEUE(queue, channel)
        if (channel_actor(key_of(channel)) && is_present(control->queues.at[queue].client))
            return true;
    return false;
}

static void cancel_waiting(weir_task id, client_id client)
{
    (void)client;
    const struct queue_entry *queue = tasks_queue(id);
    if (tasks_state(id).phase != TASK_SPILLED || !queue || !is_shared_actor(queue->channel))
        cancel(id, false);
}

void tasks_cancel_waiting(client_id client)
{
    memory_visit_tasks(client, cancel_waiting);
}

int tasks_set_priority(weir_task id, int priority)
{
    client_id client;
    union task_state state = tasks_locate(id, &client);
    const struct queue_entry *queue = tasks_queue(id);
    if (state.phase == TASK_FREE)
        return task_error_stale(id);
    if (queue && key_of(queue->channel)->priority == priority)
        return 0;

    struct task *task = task_at(segment, id);
    if (!queue || (state.phase != TASK_QUEUED && state.phase != TASK_HELD) ||
        !task_swap(task, state, task_next(state, TASK_HELD, 0, state.status)))
        return error_not_waiting(id);

    queue_id variant;
    int error = catalog_find_variant(queue - control->queues.at, client, priority, &variant);
    if (!error)
        task->queue = variant;
    FAULT_POINT(priority_changed);

    if (!error && client == CLIENT_POOL)
        detached_moved(id, variant);
    tasks_review(id);
    return error;
}

int tasks_signal(weir_task id, int64_t signal)
{
    union task_state state = tasks_state(id);
    const struct queue_entry *queue = tasks_queue(id);
    if (state.phase == TASK_FREE)
        return task_error_stale(id);
    if (signal < 1 || signal >= NSIG)
        return error_set(WEIR_EINVAL, "%" PRId64 " is not a signal", signal);
    if (queue && !queue->terms.is_command)
        return error_set(WEIR_EINVAL, "task %" PRIu64 " is not a command", id);
    if (!is_really_running(id, state))
        return error_set(state.phase == TASK_FINISHED ? WEIR_ELATE : WEIR_EAGAIN,
                         "task %" PRIu64 " is not running", id);

    worker_slot_leave_signal(&shared->worker_slots[state.owner], id, (int)signal);
    process_signal(control->workers.at[state.owner].pidfd, SIGURG);
    return 0;
}

weir_task tasks_in_hand(worker_id worker)
{
    weir_task id = atomic_load(&shared->worker_slots[worker].task);
    union task_state state = tasks_state(id);
    return task_is_with_worker(state, worker) || state.phase == TASK_HELD ? id : 0;
}

bool tasks_any_running(client_id client, queue_id queue)
{
    FOR_EACH_LIVE(worker, control->workers) {
        client_id owner;
        weir_task id = tasks_in_hand(worker);
        if (id && tasks_owner(id, &owner) && owner == client &&
            (!queue || task_at(segment, id)->queue == queue))
            return true;
    }

    if (queue || !control_is_clustered(control))
        return shared->gateway_slot.away[queue] > 0;
    FOR_EACH_LIVE(own, control->queues)
        if (control->queues.at[own].client == client && shared->gateway_slot.away[own] > 0)
            return true;
    return false;
}

void tasks_tick(void)
{
    FOR_EACH_LIVE(worker, control->workers) {
        union task_state state;
        client_id client;
        weir_task id = worker_slot_task_and_state(segment, worker, &state);
        if (!id || !tasks_owner(id, &client))
            continue;

        const struct queue_entry *queue = tasks_queue(id);
        int64_t limit_ns = queue ? queue->terms.timeout_ns : 0;
        if (state.phase == TASK_ENDING)
            workers_terminate(worker);
        else if (!is_present(client) && !is_shared_actor(control->workers.at[worker].channel))
            end_running(id, state, WEIR_CANCELLED);
        else if (limit_ns &&
                 now_ns >= time_after(shared->worker_slots[worker].started_ns, limit_ns))
            end_running(id, state, WEIR_TIMED_OUT);
    }
}
