#include "shm/seat.h"

#include <string.h>

#include "base/fault.h"
#include "base/text.h"

enum { SIGNAL_BITS = 7 };

union task_state seat_claim(const struct segment *segment, worker_id worker, lane_id lane,
                            const struct lane_front *front, int64_t now_ns)
{
    // The seat names the task before the task names the worker, so the scheduler never has to
    // search for what a dead worker held. The swap orders these stores.
    struct seat *seat = &segment->board->seats[worker];
    atomic_store_explicit(&seat->started_ns, now_ns, memory_order_relaxed);
    atomic_store(&seat->task, front->id);
    FAULT_POINT(claim_intended);

    union task_state running = task_next(front->state, TASK_RUNNING, worker, front->state.status);
    if (!task_swap(task_at(segment, front->id), front->state, running))
        return (union task_state){.phase = TASK_FREE};

    FAULT_POINT(task_claimed);
    lane_advance(segment, lane, front->head);
    return running;
}

weir_task seat_task_and_state(const struct segment *segment, worker_id worker,
                              union task_state *state)
{
    weir_task id = atomic_load(&segment->board->seats[worker].task);
    *state = task_look_up(segment, id);
    return task_is_with_worker(*state, worker) ? id : 0;
}

weir_task seat_task(const struct segment *segment, worker_id worker)
{
    return seat_task_and_state(segment, worker, &(union task_state){0});
}

void seat_count_task(struct seat *seat)
{
    uint64_t count = atomic_load_explicit(&seat->tasks_run, memory_order_relaxed);
    atomic_store_explicit(&seat->tasks_run, count + 1, memory_order_relaxed);
}

void seat_set_wakeups(struct seat *seat, bool uses_io_uring)
{
    atomic_store(&seat->wakeups, uses_io_uring ? WAKEUPS_IO_URING : WAKEUPS_FUTEX);
}

void seat_set_prepared(struct seat *seat)
{
    atomic_store(&seat->prepared, true);
}

void seat_leave(struct seat *seat)
{
    atomic_store(&seat->leaving, true);
}

void seat_complain(struct seat *seat, const char *complaint)
{
    text_copy(seat->complaint, sizeof seat->complaint, complaint);
}

void seat_reset(struct seat *seat)
{
    memset(seat, 0, sizeof *seat);
}

void seat_leave_signal(struct seat *seat, weir_task id, int signal)
{
    atomic_store(&seat->signal, id << SIGNAL_BITS | (unsigned)signal);
}

int seat_take_signal(struct seat *seat, weir_task id)
{
    uint64_t signal = atomic_exchange(&seat->signal, 0) ^ id << SIGNAL_BITS;
    return signal >> SIGNAL_BITS ? 0 : (int)signal;
}
