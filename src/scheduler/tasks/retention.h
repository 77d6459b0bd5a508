// Finished detached tasks are kept, with their logs, until newer ones need the room. One whose
// result a dependent needs is kept until that has finished.
#pragma once

#include "shm/task.h"

bool retention_start(void);

// Safe to repeat. Older ones may expire.
void retention_add(weir_task id);

// No dependent needs the result in the cell any more.
void retention_unpin(cell_id cell);

// Returns false if there is none that may go.
bool retention_expire_oldest(void);

void retention_check(void);
