// Workers that have died, have stopped, are leaving or are slow to set up.
#pragma once

#include "shm/control.h"

// Looks at a worker that has called, or that the keeper has called about.
void recovery_look_at_worker(worker_id worker);

// Looks at all. Returns whether any lease is in use, or any worker is on its way out.
bool recovery_tick_workers(void);
