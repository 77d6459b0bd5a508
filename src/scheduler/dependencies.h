// Tasks that wait for others. Such a task is HELD, and holds nothing, until all that it names are
// done. None of this is in the control region: the ids are in each task's preamble, and a new
// scheduler reads them again.
#pragma once

#include "shm/task.h"

bool dependencies_start(void);

// Takes note of an unfinished task's dependencies, if it has any and they are not known yet.
void dependencies_enter(weir_task id);

// A dependency that is unfinished, or 0. If one has failed, returns 0 and sets `*failed` to it.
weir_task dependencies_awaited(weir_task id, weir_task *failed);

// Looks at a cell whose task may have finished: it may have dependents, or have been one.
void dependencies_completion(cell_id cell);

// Whether an unfinished task needs the result of this one.
bool dependencies_need(weir_task id);

// Forgets dependents that went without a completion, with their client. Returns whether any is
// left.
bool dependencies_sweep(void);

// How many of the queue's tasks are waiting for others.
uint32_t dependencies_count_waiting(queue_id queue);

// Visits those, until `visit` returns false.
void dependencies_visit_waiting(queue_id queue, bool (*visit)(weir_task id, void *context),
                                void *context);
