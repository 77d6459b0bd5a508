#include "scheduler/settle.h"

#include "base/fault.h"
#include "scheduler/clients.h"
#include "scheduler/dependencies.h"
#include "scheduler/pool.h"
#include "scheduler/tasks.h"
#include "shm/block.h"
#include "shm/gateway_slot.h"
#include "shm/lifecycle.h"
#include "shm/spans.h"
#include "shm/worker_slot.h"

void settle_completion(weir_task id)
{
    client_id client;
    if (tasks_locate(id, &client).phase == TASK_FINISHED) {
        task_announce(segment, client, id, task_at(segment, id)->input_block);
        clients_check(client);
    } else if (segment_has_cell(segment, task_cell(id))) {
        dependencies_completion(task_cell(id));
    }
    tasks_review(id);
}

// Whoever had the task is dead.
static void retry_or_finish(weir_task id, int code, const char *message)
{
    union task_state state = tasks_state(id);
    const struct queue_entry *queue = tasks_queue(id);
    worker_id worker = tasks_worker(id);
    bool was_signalled = worker && worker_slot_was_interrupted(&shared->worker_slots[worker], id);
    union task_state next = lifecycle_next(state, queue ? &queue->terms : &(struct queue_terms){0},
                                           TASK_EVENT(LOST, .was_signalled = was_signalled));

    if (next.phase == TASK_HELD) {
        task_move(segment, CLIENT_POOL, id, state, next);
        tasks_review(id);
    } else {
        tasks_finish(id, state, next.status, code, message);
    }
}

void settle_spilled(weir_task id, const char *cause)
{
    union task_state state = tasks_state(id);
    if (state.phase == TASK_SPILLED && state.status == WEIR_CANCELLED)
        retry_or_finish(id, 0, NULL);
    else if (state.phase == TASK_SPILLED)
        retry_or_finish(id, 0, cause);
    else
        settle_completion(id);
}

// What the dead worker would have recorded.
static void record_last_run(worker_id worker, weir_task id, weir_status status)
{
    const struct worker_entry *entry = &control->workers.at[worker];
    int64_t started_ns = past_ns(shared->worker_slots[worker].started_ns);
    histogram_add(&shared->worker_slots[worker].times.runs, now_ns - started_ns);
    if (control->is_traced)
        spans_write(segment, worker,
                    &(struct span){id, task_at(segment, id)->submitted_ns, started_ns, now_ns,
                                   entry->pid, key_of(entry->channel)->class, status});
}

bool settle_worker(worker_id worker, int signal, const char *death)
{
    const struct worker_slot *slot = &shared->worker_slots[worker];
    union task_state state;
    weir_task id = worker_slot_task_and_state(segment, worker, &state);
    if (!id || !tasks_owner(id, &(client_id){0})) {
        settle_completion(slot->task);
        return false;
    }

    // A block that the worker slot names from an earlier task may since have become this one's
    // input.
    for (size_t i = 0; i < COUNT_OF(slot->blocks); i++)
        if (slot->blocks[i] != task_at(segment, id)->input_block)
            block_give(segment, slot->blocks[i], id);

    int status = state.phase == TASK_ENDING ? state.status : WEIR_CRASHED;
    record_last_run(worker, id, status == STATUS_PREEMPTED ? WEIR_CANCELLED : status);
    if (status == WEIR_CRASHED)
        retry_or_finish(id, signal, death);
    else
        retry_or_finish(id, 0, tasks_reason(worker));
    FAULT_POINT(task_settled);
    return true;
}
