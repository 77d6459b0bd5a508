// What a worker's cgroup allows. It is set when a lease is offered, and not for each task.
#pragma once

#include "shm/control.h"

void limits_apply(worker_id worker);

// Halves the weight of those that use more CPU than they need. At equal weights the kernel's
// balancer leaves a few of a hog's threads on its neighbour's CPU.
void limits_tick(void);
