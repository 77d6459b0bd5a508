// What a worker's cgroup allows. It is set when a lease is offered, and never for a task.
#pragma once

#include "shm/control.h"

void limits_apply(worker_id worker);
