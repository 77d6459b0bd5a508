// How busy this pool is, read from shared memory with no word to the scheduler. The pool goes on
// meanwhile, so the figures need not agree exactly.
#pragma once

#include "base/limits.h"
#include "base/resources.h"

struct pool_load {
    struct amounts free;
    struct amounts load; // the summed needs of the tasks that are ready and waiting
    uint64_t tasks_run;
    bool has_work;
    uint64_t waiting[CHANNELS_MAX]; // in its queues' lanes
    bool is_open[CHANNELS_MAX];     // some queue of it is not spent
    int used[CLASSES_MAX];          // of its cap, by tasks that run or are ready to
    bool is_at_soft_cap[CLASSES_MAX];
};

void load_measure(struct pool_load *pool_load);
