// The pool's own state.
//
//     OPEN ─▶ DRAINING ─▶ ENDED     the keeper may end it too, from either
#pragma once

#include "scheduler/sys/ambient.h"

void phase_start(_Atomic enum pool_phase *given, _Atomic enum stop_kind *kind,
                 atomic_bool *is_dormant);

static inline enum pool_phase phase_now(void)
{
    return segment->control->phase;
}

// Begins to end the pool, at once or when its work is done. The latest kind counts, until it has
// ended.
void phase_stop(enum stop_kind kind, bool drain);

// Ends it with the kind of stop that it has.
void phase_end(void);

// While it is dormant the scheduler does not tick, and whoever gives it work must ring.
void phase_set_dormant(bool is_dormant);

// Another process has changed something in the shared region.
void phase_answer_doorbell(void);
