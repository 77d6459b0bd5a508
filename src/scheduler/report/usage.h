// What tasks use and have used, and what holds them to their needs.
#pragma once

#include "base/json.h"
#include "shm/task.h"

// The task's present attempt, or if it has finished its last. It is empty while the task waits.
void report_attempt(weir_task id, union task_state state, struct attempt *attempt);

// Whether the worker's task is paused.
bool report_is_paused(worker_id worker);

// Adds "booked", "used" and "over" to a worker's row of the status.
void report_worker_usage(worker_id worker, json_t *row);

// Adds "used" to the CPUs and the memory.
void report_total_usage(json_t *resources);

json_t *report_cgroups(void);
json_t *report_enforcement(void);
