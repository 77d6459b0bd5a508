// A worker that has run a function on a GPU may hold memory there for as long as it lives, lease or
// no lease. So before a lease on a GPU is offered, such workers must have left room for its share.
#pragma once

#include "shm/control.h"

// Retires those in the way of the worker's lease, and returns whether they have all gone.
bool gpus_make_room(worker_id worker);
