// What `weir top` remembers between looks: each class's rate and times, from how its histograms
// grew.
#pragma once

#include "base/json.h"

enum { HISTORY_LENGTH = 64 };

// The newest comes last. A time is the median in that interval, to within a factor of two; 0 if no
// task had one.
struct history {
    double per_second[HISTORY_LENGTH];
    double wait_seconds[HISTORY_LENGTH];
    double run_seconds[HISTORY_LENGTH];
};

// Takes in the pool's "metrics" report.
void history_add(json_t *metrics);

// With NULL, of all classes together. Never NULL.
const struct history *history_of(const char *class_name);
