// Stepping into a queue's identity: its directory, umask and environment.
#pragma once

#include "workers/worker.h"

// Enters the directory and sets the umask.
int adopt_place(const struct identity *identity);

// Returns a list, to be freed, of the identity's variables, the pool's own as this process has
// them, the lease's GPUs and the NULL-ended `extra`. The strings are not copied.
char **adopt_environment(const struct worker *worker, const struct identity *identity,
                         const char *const *extra);

// Makes the identity this worker's for good, and keeps pointers into it. If that takes another
// program or a fresh start, this execs, and the new image attaches to the same seat.
int adopt_identity(const struct worker *worker, const struct identity *identity);
