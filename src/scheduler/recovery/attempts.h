// Does what a process that has died, or stopped, left undone for its task. It is safe to repeat.
#pragma once

#include "shm/task.h"

// Retries or finishes the task of a dead worker. Returns whether it had one.
bool attempts_end_of_worker(worker_id worker, int signal, const char *death);

// The same for any task, after the gateway has died. If it is not SPILLED it may just have been.
void attempts_end_of_gateway(weir_task id, const char *cause);

// Says what a dead or stopped worker may have been about to say of its last task.
void attempts_repeat_completion(weir_task id);
