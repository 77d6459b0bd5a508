// What a worker leaves in its seat so that the scheduler can watch it, and clear up after it.
#pragma once

#include "shm/lane.h"

enum { WAKEUPS_UNKNOWN, WAKEUPS_FUTEX, WAKEUPS_IO_URING };

// Claims the task at the front of a lane. Returns the task's new state, which is FREE if somebody
// else got there first.
union task_state seat_claim(const struct segment *segment, worker_id worker, lane_id lane,
                            const struct lane_front *front, int64_t now_ns);

void seat_count_task(struct seat *seat);
void seat_set_wakeups(struct seat *seat, bool uses_io_uring);
void seat_set_prepared(struct seat *seat);
void seat_leave(struct seat *seat);
void seat_complain(struct seat *seat, const char *complaint);

// The next of the signals that the scheduler has left for the task `id`, or 0.
int seat_take_signal(struct seat *seat, weir_task id);

// Whether somebody has sent the task a signal, and so does not want it retried.
bool seat_was_interrupted(const struct seat *seat, weir_task id);

// For the scheduler.
void seat_reset(struct seat *seat);
void seat_leave_signal(struct seat *seat, weir_task id, int signal);

// The task that the worker is running, or 0.
weir_task seat_task(const struct segment *segment, worker_id worker);
weir_task seat_task_and_state(const struct segment *segment, worker_id worker,
                              union task_state *state);
