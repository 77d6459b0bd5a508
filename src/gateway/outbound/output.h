// Writes what has come from another node into a spilled task, as a worker would its own output.
#pragma once

#include "shm/task.h"

// If its client has no room, the task is left with the code and no output.
int output_write(queue_id queue, weir_task id, int code, const void *data, size_t size,
                 enum output_kind kind);
