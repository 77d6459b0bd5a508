// Running contenders against each other, a slice at a time.
#pragma once

#include "perf/contender.h"
#include "perf/rows.h"

// Each works for `duration_ns`, and adds what it did to the row.
typedef void slice_function(struct contender *contender, struct row *row, int64_t duration_ns);
slice_function slice_back_to_back;
slice_function slice_with_gaps;
slice_function slice_at_rate;
slice_function slice_throughput; // with WINDOW tasks in flight

// Opens the contender, warms it up, and runs one slice.
void run_slice(struct contender *contender, struct row *row, slice_function *slice);

// Adds a row for each contender, and disconnects its pool.
void race(json_t *scenario, struct contender *contenders, size_t count, slice_function *slice);
