// The deadlines of the tasks that pass through the scheduler, soonest first. Those in a client's
// lane need no such list, since they are in order there.
#pragma once

#include <weir.h>

// It does nothing if no deadline applies to the task. Safe to repeat.
void deadlines_add(weir_task id);

// Removes a task whose deadline has come, and returns it; or 0.
weir_task deadlines_take_due(void);

// NEVER_NS if there is none.
int64_t deadlines_next_ns(void);
