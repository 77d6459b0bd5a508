// How busy this pool is, read from shared memory with no word to the scheduler. The pool goes on
// meanwhile, so a task may be missed, but none is counted twice.
#pragma once

#include "base/limits.h"
#include "base/resources.h"

struct load {
    struct amounts free;
    struct amounts ready; // the needs of the tasks that wait only for resources, less those of
                          // the workers that are being set up
    uint64_t tasks_run;
    bool has_work;
    unsigned entry_count; // of the channels and queues that were read

    struct {
        uint64_t waiting; // in its queues' lanes
        bool is_open;     // some queue of it is not spent
    } channels[CHANNELS_MAX];

    struct {
        int used; // of its cap, by tasks that run or are ready to
        bool is_at_soft_cap;
    } classes[CLASSES_MAX];
};

void load_measure(struct load *load);
