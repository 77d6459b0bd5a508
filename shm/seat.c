#include "shm/seat.h"

#include <signal.h>
#include <string.h>

#include "base/fault.h"
#include "base/text.h"
#include "shm/bits.h"

#define SIGNAL_BIT(signal) ((uint64_t)1 << ((signal)-1))
#define STOP_SIGNALS \
    (SIGNAL_BIT(SIGSTOP) | SIGNAL_BIT(SIGTSTP) | SIGNAL_BIT(SIGTTIN) | SIGNAL_BIT(SIGTTOU))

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
    if (atomic_load(&seat->signalled) != id) {
        atomic_store(&seat->signals, 0);
        atomic_store(&seat->signalled, id);
    }
    if (signal != SIGSTOP && signal != SIGCONT)
        atomic_store(&seat->interrupted, id);

    // They are passed on in the order of their numbers, so a stop would undo a later one of these.
    if (signal == SIGCONT || signal == SIGTERM)
        atomic_fetch_and(&seat->signals, ~STOP_SIGNALS);
    atomic_fetch_or(&seat->signals, SIGNAL_BIT(signal));
}

int seat_take_signal(struct seat *seat, weir_task id)
{
    uint64_t signals = atomic_load(&seat->signalled) == id ? atomic_load(&seat->signals) : 0;
    if (!signals)
        return 0;

    int signal = (int)bits_pop(&signals) + 1;
    atomic_fetch_and(&seat->signals, ~SIGNAL_BIT(signal));
    return signal;
}

bool seat_was_interrupted(const struct seat *seat, weir_task id)
{
    return atomic_load(&seat->interrupted) == id;
}
