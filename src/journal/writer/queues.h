// Finds or adds the row of the table `queues` for a task that is being added.
#pragma once

#include "shm/task.h"

// The task's queue must be live. Returns 0 after an error, which sticks in the database.
int64_t queues_row_of(weir_task id, const unsigned char *preamble, size_t preamble_size);

// The rows that it remembers may have been removed, or rolled back.
void queues_forget(void);
