#include "scheduler/alloc/pausing.h"

#include <inttypes.h>
#include <signal.h>

#include "base/process.h"
#include "scheduler/alloc/leasing.h"
#include "scheduler/state/counters.h"
#include "scheduler/state/leases.h"
#include "scheduler/state/pauses.h"
#include "scheduler/state/phase.h"
#include "scheduler/state/workers.h"
#include "scheduler/tasks/lookup.h"

// An earlier scheduler may have frozen some.
static bool any_may_be_frozen = true;

// A worker that is to give its lease back, and has no task, will take none.
static bool is_held_by_pool(worker_id worker)
{
    if (!control_is_paused(segment->control) || !leases_channel(worker))
        return false;
    if (leases_at(worker)->is_actor)
        return true;

    if (lease_load(workers_slot(worker)).recall != RECALL_AT_ONCE)
        leasing_recall(worker, RECALL_AT_ONCE);
    return leases_channel(worker) && (workers_task(worker) || !workers_slot(worker)->prepared);
}

static bool is_to_be_frozen(worker_id worker)
{
    weir_task named = pauses_at(worker)->task;
    if (named && (named != workers_task(worker) || phase_now() != POOL_OPEN))
        pauses_set_task(worker, named = 0);
    return (is_held_by_pool(worker) || named) && !workers_is_ending(worker);
}

// Thawing by SIGCONT would also undo the Ctrl-Z of `weir run`, so the worker sends that again.
static void thaw(worker_id worker)
{
    weir_task id =
        pauses_is_frozen(worker) && !workers_is_ending(worker) ? workers_task(worker) : 0;
    if (id && worker_slot_was_stopped(workers_slot(worker), id)) {
        worker_slot_leave_signal(workers_slot(worker), id, SIGSTOP, counters_next_serial());
        process_signal(workers_at(worker)->pidfd, SIGURG);
    }
    pauses_thaw(worker);
}

void pausing_update(void)
{
    if (!any_may_be_frozen && !segment->control->pauses.is_on)
        return;

    any_may_be_frozen = false;
    FOR_EACH_WORKER(worker) {
        (is_to_be_frozen(worker) ? pauses_freeze : thaw)(worker);
        any_may_be_frozen |= pauses_is_frozen(worker);
    }
}

static int check_open(void)
{
    return phase_now() == POOL_OPEN
               ? 0
               : error_set(WEIR_ECLOSED, "the pool is stopping, so nothing in it can be paused");
}

static int check_task(weir_task id, bool is_paused)
{
    enum task_phase phase = lookup_state(id).phase;
    weir_task public_id = task_public_id(segment, id);
    if (phase == TASK_FREE)
        return task_error_stale(id);
    if (phase == TASK_SPILLED)
        return error_set(WEIR_EAGAIN, "task %" PRIu64 " is on another node", public_id);
    if (!is_paused && control_is_paused(segment->control) && phase != TASK_FINISHED)
        return error_set(WEIR_EAGAIN,
                         "the whole pool is paused; `weir resume` with no id ends that");
    if (!is_paused)
        return 0;

    if (phase == TASK_FINISHED || phase == TASK_ENDING)
        return error_set(WEIR_ELATE, "task %" PRIu64 " %s", public_id,
                         phase == TASK_ENDING ? "is being ended" : "has finished");
    if (!lookup_worker(id))
        return error_set(WEIR_EAGAIN, "task %" PRIu64 " has not started, so it cannot be paused",
                         public_id);
    return check_open();
}

int pausing_set_task(weir_task id, bool is_paused)
{
    int error = check_task(id, is_paused);
    worker_id worker = lookup_worker(id);
    if (error || !worker)
        return error;

    pauses_set_task(worker, is_paused ? id : 0);
    any_may_be_frozen = true;
    pausing_update();
    return 0;
}

int pausing_set_pool(bool is_paused)
{
    int error = is_paused ? check_open() : 0;
    if (error)
        return error;

    FOR_EACH_WORKER(worker)
        if (!is_paused)
            pauses_set_task(worker, 0);
    pauses_set_pool(is_paused);
    pausing_update();
    return 0;
}
