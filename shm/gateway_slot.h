// The gateway slot is where a pool and its gateway meet.
//
// The scheduler says in the control region what keeps each channel's tasks from starting here. The
// gateway takes tasks from the lanes of such channels as a worker would, but many at a time and
// with no lease. It counts each as away before it claims it and until it has finished it, so the
// count covers every cell that it might write to. If it dies, the scheduler settles all that are
// SPILLED before it starts another.
//
// When it has emptied a channel's lanes it may watch the channel, and is then woken in place of the
// scheduler. Like a sleeper, it looks at the lanes once more after it starts watching, and alerts
// the channel if it stops while tasks are left.
#pragma once

#include "shm/lane.h"

static inline bool control_is_clustered(const struct control *control)
{
    return control->membership.join[0] != '\0';
}

// ---- For the gateway ----

// Returns the task's new state, which is FREE unless it was queued in this lane.
union task_state gateway_slot_claim(const struct segment *segment, lane_id lane, queue_id queue,
                                    weir_task id);

// Lets go of a task, unless its state is no longer `from`. `to` is from lifecycle_next(). If that
// is FINISHED, the output must be in place, and nobody is woken: task_announce() must follow, and
// does best after a whole batch. A task that its client has overwritten is only counted back.
bool gateway_slot_settle(const struct segment *segment, queue_id queue, weir_task id,
                         union task_state from, union task_state to);

void gateway_slot_watch(const struct segment *segment, channel_id channel, bool watches);

// Says whether any node has totals that cover the channel's needs.
void gateway_slot_set_reach(const struct segment *segment, uint64_t channel_serial, bool reaches);

// Returns whether a task has been cancelled since the last call.
bool gateway_slot_take_cancellations(const struct segment *segment);

// Returns a number for task_record_attempt(). Call it for each node that is met, and again
// if its name has been forgotten.
uint32_t gateway_slot_number_node(const struct segment *segment, const char *name);

// ---- For the scheduler and the journal's writer ----

// The number that the name has, or else a new one.
uint32_t gateway_slot_find_node(const struct segment *segment, const char *name);

// False if so many nodes have come since that the name is forgotten.
bool gateway_slot_name_node(const struct segment *segment, uint32_t number,
                            char name[NODE_NAME_SIZE]);

enum reach { REACH_UNKNOWN, REACH_NOWHERE, REACH_SOMEWHERE };
enum reach gateway_slot_reach(const struct segment *segment, channel_id channel);

// Marks a SPILLED task as cancelled, unless its state is no longer `from`.
bool gateway_slot_cancel(const struct segment *segment, weir_task id, union task_state from);

// Removes every mark that a dead gateway has left.
void gateway_slot_reset(const struct segment *segment);
