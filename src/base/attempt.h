// One attempt at a task, as the reports and the journal have it. What is not known is 0 or "".
#pragma once

#include <assert.h>
#include <string.h>

#include <weir.h>

#include "base/cpu_mask.h"

// Only a command's CPU time and memory are measured, and its peak is then never 0.
struct usage {
    int64_t run_ns; // without the time that it was paused
    int64_t cpu_ns;
    uint64_t peak_size;
};

// What it had to itself. It is filled out with zeroes.
struct hardware {
    struct cpu_mask cpus;         // if it was pinned
    char gpus[GPU_LIST_SIZE + 1]; // as in CUDA_VISIBLE_DEVICES
};

struct attempt {
    char node[NODE_NAME_SIZE];
    int64_t started_ns;
    int64_t ended_ns;
    struct usage usage;
    struct hardware hardware;
};

static_assert(sizeof((weir_info){0}.node) == NODE_NAME_SIZE &&
                  sizeof((weir_info){0}.cpus) == sizeof(struct cpu_mask) &&
                  sizeof((weir_info){0}.gpus) == GPU_LIST_SIZE,
              "all of it fits");

static inline void attempt_fill_info(const struct attempt *attempt, weir_info *info)
{
    info->started_ns = attempt->started_ns;
    info->ended_ns = attempt->ended_ns;
    info->run_ns = attempt->usage.run_ns;
    info->cpu_ns = attempt->usage.cpu_ns;
    info->peak_memory = attempt->usage.peak_size;
    memcpy(info->node, attempt->node, sizeof info->node);
    memcpy(info->cpus, &attempt->hardware.cpus, sizeof info->cpus);
    memcpy(info->gpus, attempt->hardware.gpus, sizeof info->gpus);
}
