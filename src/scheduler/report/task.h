// What one task is doing, or why it waits.
#pragma once

#include "shm/wire.h"

// The report must be zeroed. Counting the tasks ahead takes time, and only the clause has that.
int report_task(weir_task id, bool wants_clause, struct task_report *report);
