// When results come in a stream, looking for each as it lands costs more than the task did: the
// look pulls cache lines away from the worker, or takes a wake-up. So a waiter in a stream lets a
// few gather, for a quarter of the time that its backlog will last. A task that comes back faster
// than that is not part of the backlog, and ends the delay.
//
// Not for use by two threads at once.
#pragma once

#include "base/units.h"

#define BATCHING_DELAY_MAX_NS MILLISECOND_NS

// Starts zeroed.
struct batching {
    // As of the last look.
    int64_t asked_ns;
    int64_t delay_ns;
    int64_t age_ns;  // of the youngest result
    uint64_t streak; // results in a row that have come close together

    // Since then.
    uint64_t count;
    int64_t youngest_ns;
};

void batching_count(struct batching *batching, int64_t submitted_ns);

// The waiter waits for this task, and no other.
void batching_await(struct batching *batching, int64_t submitted_ns);

// The waiter is about to look for more of its `backlog` tasks. Returns how long to wait first.
int64_t batching_delay_ns(struct batching *batching, uint64_t backlog, int64_t now_ns);
