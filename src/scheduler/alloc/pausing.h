// Pausing a task, or the pool. A worker is frozen for as long as either asks for that, and it has a
// lease and is not being ended.
#pragma once

#include <stdbool.h>

#include <weir.h>

// Each is safe to repeat.
int pausing_set_task(weir_task id, bool is_paused);
int pausing_set_pool(bool is_paused);

// Freezes and thaws the workers to match.
void pausing_update(void);
