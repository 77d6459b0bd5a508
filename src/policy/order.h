// The orderings: who gets the next lease, and who is preempted first.
#pragma once

#include "policy/policy.h"

// All that the pending order goes by. The share is the class's, and is read in place, since it
// changes for all of the class's channels at once.
struct rank {
    int priority;
    bool starving;
    bool below_minimum;
    const double *share;
    int lease_count;
    unsigned channel; // so that no two are equal
    int64_t since_ns;
};

// All that the victim order goes by.
struct victim {
    struct lease *lease;
    int priority;
    bool is_surplus;
    int64_t gpus;
    double share;
    int64_t started_ns;
    unsigned bundle;
};

// Negative if `a` goes before `b`.
int order_pending(const struct rank *a, const struct rank *b);

// A rank that goes before all others of its priority.
struct rank order_head_of(int priority);

void order_victims(struct victim *victims, size_t count, enum victim_order mode);
