// Finds the tasks that are in memory by their numbers. A new scheduler enters them all again.
#pragma once

#include "shm/task.h"

bool numbers_start(void);

// Each does nothing for a task that has no number.
void numbers_add(weir_task id);
void numbers_remove(weir_task id);

// 0 if it is not in memory.
weir_task numbers_find(weir_task number);
