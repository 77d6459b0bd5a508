// Detached tasks belong to the pool. Each is a copy of a client's draft, in the pool's own memory.
#pragma once

#include "shm/task.h"

// Must come before anything else takes a cell of the pool's.
void detached_start(void);

int detached_submit(client_id client, uint64_t request, weir_task draft, weir_task *id);
