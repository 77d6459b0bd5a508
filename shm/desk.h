// A client's desk: where workers tell it that something has finished.
//
// A client that polls a descriptor cannot sleep on a bell, and a worker does not have that
// descriptor. So the client arms its desk, the first worker to finish a task fires it, and the
// scheduler writes to the descriptor.
#pragma once

#include "shm/segment.h"

// Posts a notice, and wakes the client if it waits for any. Safe to repeat.
void desk_notify(const struct segment *segment, client_id client, cell_id cell);

// Tells the scheduler that the client has written nonsense to its lane or its tasks.
void desk_report_garbage(const struct segment *segment, client_id client);

// For the client. After arming it must look for notices once more.
void desk_arm(struct desk *desk);
void desk_forward_to_gateway(struct desk *desk); // each notice is to ring its doorbell
void desk_leave(struct desk *desk);              // it will write to the segment no more

// A client inside the task `parent` is about to sleep, and so lends that task's CPU. `awaited` is a
// task, or one of these.
enum { AWAITS_TIME = 0, AWAITS_ANY_TASK = 1 };
void desk_block(const struct segment *segment, client_id client, weir_task parent,
                weir_task awaited);
void desk_unblock(const struct segment *segment, client_id client);

// For the scheduler.
void desk_reset(struct desk *desk);
bool desk_has_fired(const struct desk *desk);
