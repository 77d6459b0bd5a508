// When results come in a stream, looking for each as it lands costs more than the task did: the
// look pulls cache lines away from the worker, or takes a wake-up. So a waiter in a stream lets a
// few gather. It lets a quarter of the youngest result's age pass between looks, so the workers
// still have most of the backlog before them, and a task that came back fast ends the delay.
//
// Not for use by two threads at once.
#pragma once

#include <stdint.h>

// Starts zeroed.
struct cadence {
    int64_t looked_ns;
    int64_t age_ns;  // as of that look
    uint64_t streak; // results in a row that have come close together

    // Since that look.
    uint64_t count;
    int64_t youngest_ns;
};

void cadence_count(struct cadence *cadence, int64_t submitted_ns);

// The waiter is about to look for more; returns when it should. `submitted_ns` is that of the task
// that it wants, or 0 for any.
int64_t cadence_next_look_ns(struct cadence *cadence, int64_t submitted_ns, int64_t now_ns);
