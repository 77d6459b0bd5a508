// Reads the cluster's reports for the autoscaler's policy.
#pragma once

#include "base/json.h"
#include "policy/autoscale.h"

#define SCALED_NODE_PREFIX "slurm-"

struct pieces {
    uint64_t fitting;
    uint64_t misfits;
};

// Returns how many new nodes with these labels the demand could use, up to `max`. Each has
// `*resources`; if that is empty, it is filled in with just enough CPUs, memory and GPUs for the
// largest piece of work. It counts the pieces that such a node could take, and the others.
int pending_work_count_nodes(const json_t *demand, const json_t *nodes, const char *labels,
                             struct resource_list *resources, int max, struct pieces *pieces);
