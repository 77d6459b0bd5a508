// Where a worker's cgroup is. Each worker has a new one, since a cgroup remembers its peak.
#pragma once

#include <inttypes.h>

#include "base/path.h"
#include "shm/control.h"

#define WORKER_CGROUP_PREFIX "worker-"

// A worker that runs commands exits once its cgroup has held this much.
#define WORKER_CGROUP_SPENT_SIZE (32 * MIB)

// False if it has none.
static inline bool worker_cgroup_find(const struct control *control,
                                      const struct process_entry *worker, char folder[PATH_MAX])
{
    return worker->cgroup && path_format(folder, "%s/" WORKER_CGROUP_PREFIX "%" PRIu64,
                                         control->confinement.cgroup, worker->cgroup);
}
