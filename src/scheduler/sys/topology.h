// The host's cores and NUMA nodes, from hwloc.
#pragma once

#include "policy/cores.h"

// Of the CPUs that are `allowed`. If hwloc cannot tell, each is a core, and all are on one node.
// A topology that HWLOC_SYNTHETIC or HWLOC_XMLFILE describes is taken whole.
void topology_read(const struct cpu_mask *allowed, struct topology *topology);
