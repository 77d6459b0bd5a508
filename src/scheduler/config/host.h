// What this process may use of the host: the least of the machine, its affinity and its cgroups.
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/cpu_mask.h"

struct host {
    struct cpu_mask cpus;
    int64_t cpu;    // an amount
    bool has_quota; // that is a share of time, on more cores
    int64_t memory_size;
    char memory_cgroup[PATH_MAX]; // the folder of the one that sets that size, or ""
};

struct host host_detect(void);

// Lowers `host` to the limits of the cgroups that `membership` names, in the format of
// /proc/self/cgroup, and of their ancestors, with the hierarchies mounted under `root`.
void host_apply_cgroups(struct host *host, const char *membership, const char *root);

// The memory in use in the cgroup of that folder, less the caches that the kernel would drop before
// it killed anything.
uint64_t host_cgroup_used_size(const char *folder);
