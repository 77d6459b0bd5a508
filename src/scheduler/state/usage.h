// Measures the workers that run functions, each as a whole, into their slots. So their tasks pay
// nothing for it. The others measure their commands themselves.
#pragma once

#include "scheduler/sys/ambient.h"

// Samples those that are due, for a millisecond or so.
void usage_tick(void);

// Brings the worker's own CPU time up to date, as its lease ends.
void usage_count_cpu(worker_id worker);

// The memory that the worker's task has now, by its cgroup if that can tell and else by the last
// sample. Where it is plainly no more than `least_size`, the answer may be 0.
uint64_t usage_size_above(worker_id worker, uint64_t least_size);
