// The scheduler: one thread that grants and takes back leases, sizes the pool of workers, and
// clears up after deaths.
#pragma once

#include "scheduler/sys/ambient.h"

// Returns the exit status. The pool has ended if its phase says so.
int scheduler_run(const struct pool_setup *given);
