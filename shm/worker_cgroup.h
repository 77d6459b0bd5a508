// Where a worker's cgroup is. Each worker has a new one, since a cgroup remembers its peak.
#pragma once

#include <inttypes.h>

#include "base/path.h"
#include "shm/control.h"

#define WORKER_CGROUP_PREFIX "worker-"

// A worker that runs commands exits once its cgroup has held this much.
#define WORKER_CGROUP_SPENT_SIZE (32 * MIB)

// Its memory.high, for a need as the policy counts it. There is room for the worker itself, and for
// what earlier commands have left.
static inline int64_t worker_cgroup_memory_limit(int64_t need)
{
    return need / AMOUNT_ONE + (int64_t)(WORKER_CGROUP_SPENT_SIZE + 16 * MIB);
}

// False if it has none.
static inline bool worker_cgroup_find(const struct control *control,
                                      const struct process_entry *worker, char folder[PATH_MAX])
{
    return worker->cgroup && path_format(folder, "%s/" WORKER_CGROUP_PREFIX "%" PRIu64,
                                         control->confinement.cgroup, worker->cgroup);
}
