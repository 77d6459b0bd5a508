// The pool's cgroup. If the one that it is started in has been given to it, it makes this of that:
//
//     the given cgroup
//         weir-main             what was in that, since one that has processes can limit no others
//         weir-NAME-RANDOM.pool locked for as long as the pool lives
//             worker-SERIAL     one for each worker, with all that it starts
#pragma once

#include "scheduler/sys/ambient.h"

// Kills what the last pool of this name has left, wherever it was started. A task that was frozen
// when its keeper and scheduler died cannot end by itself.
void cgroups_remove_last(const struct folder *folder);

// Removes those of dead pools beside it too. What cannot be had is left out of `confinement`, and
// explained in the pool's remark.
void cgroups_create(struct pool_setup *pool, struct confinement *confinement);

// Tells the user of each limit that is enforced with no cgroup.
void cgroups_warn(const struct pool_setup *pool, int fd);
