// The files of a cgroup of version 2, which goes by the path of its folder.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/macros.h"

// False, with errno set, if the kernel refuses.
bool cgroup_write(const char *folder, const char *file, const char *format, ...) PRINTF_LIKE(3);

// The number that follows `label`, which may be "". It is 0 if there is none.
uint64_t cgroup_read(const char *folder, const char *file, const char *label);

// Of all that have ever been in it.
int64_t cgroup_cpu_ns(const char *folder);

struct cgroup_memory {
    uint64_t used_size;   // without the caches that the kernel would drop before it killed anything
    uint64_t shared_size; // the part of that which is shared memory, or files in tmpfs
    uint64_t cache_size;
    uint64_t swap_size;
};

struct cgroup_memory cgroup_read_memory(const char *folder);

// Sends SIGKILL to all in it and under it, whoever they are and however fast they fork.
void cgroup_kill(const char *folder);

// Kills likewise, and removes it with those under it. False if it is still there after the time.
bool cgroup_remove(const char *folder, int64_t timeout_ns);
