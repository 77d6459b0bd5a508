// Times a worker's tasks, for the histograms and the trace. In a run of tasks, one reading of the
// clock ends each and starts the next.
#pragma once

#include "workers/worker.h"

struct stopwatch {
    const struct worker *worker;
    struct span span;    // its task is 0 unless one has finished since the clock was read
    int64_t last_run_ns; // how long the last task took
};

struct stopwatch stopwatch_for(const struct worker *worker, channel_id channel);

// Reads the clock, and records the task that has finished.
int64_t stopwatch_read(struct stopwatch *stopwatch);

// The task has been claimed since the clock was read; and it has finished.
void stopwatch_start(struct stopwatch *stopwatch, weir_task id, union task_state state);
void stopwatch_finish(struct stopwatch *stopwatch, weir_task id, weir_status status);

// Records a task that has finished, if there is one.
void stopwatch_stop(struct stopwatch *stopwatch);
