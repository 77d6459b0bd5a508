// Which CPUs a lease gets. A CPU is what the kernel numbers: a core may have several, its threads.
#pragma once

#include "base/cpu_mask.h"

// Cores and NUMA nodes go by any numbers below CPUS_MAX.
struct topology {
    struct cpu_mask cpus;
    uint16_t core_of[CPUS_MAX];
    uint16_t node_of[CPUS_MAX];
};

// Chooses `count` of the `free` CPUs, or returns false if there are too few. In order of weight:
//
// 1. They lie on one node if any has enough, and otherwise on few.
// 2. That node has some of the CPUs that are `near` the lease's GPUs.
// 3. Each is on a core of which nothing else is in use. After those come the siblings of the ones
//    that are chosen, and last the siblings of what others have.
// 4. The fullest such node is taken, which leaves the emptier for larger leases.
bool cores_choose(const struct topology *topology, const struct cpu_mask *free,
                  const struct cpu_mask *near, int count, struct cpu_mask *chosen);

// Chooses CPUs to confine a lease to, which others may have too. `need` and each CPU's load are
// amounts. Fractions are packed together, so that whole CPUs are left for those that need them.
struct cpu_mask cores_share(const struct cpu_mask *allowed, const int64_t loads[CPUS_MAX],
                            int64_t need);
