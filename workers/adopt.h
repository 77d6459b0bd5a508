// Stepping into a queue's runtime environment: its directory, umask and environment.
#pragma once

#include "workers/worker.h"

// Enters the directory and sets the umask.
int adopt_place(const struct runtime_env *runtime_env);

// Returns a list, to be freed, of the runtime environment's variables, the pool's own as this
// process has them, the lease's GPUs and CPUs, and the NULL-ended `extra`. The strings are not
// copied.
char **adopt_environment(const struct worker *worker, const struct runtime_env *runtime_env,
                         const char *const *extra);

// Makes the runtime environment this worker's for good, and keeps pointers into it. If that takes
// another program or a fresh start, this execs, and the new image attaches to the same worker slot.
int adopt_runtime_env(const struct worker *worker, const struct runtime_env *runtime_env);
