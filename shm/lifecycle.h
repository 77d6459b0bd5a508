// The rules for a task's fate: retries, deadlines, time limits, cancelling, preemption and the loss
// of whoever had it. A worker, the scheduler and the gateway each tell lifecycle_next() what has
// happened, and swap in the state that it returns. It reads nothing but its arguments.
#pragma once

#include <weir.h>

#include "shm/queue_terms.h"
#include "shm/task_state.h"

enum task_event_kind {
    // To a task that has not begun its attempt.
    EVENT_READY,    // nothing keeps it out of `lane` any more
    EVENT_WAITED,   // it was submitted `duration_ns` ago
    EVENT_WITHDRAW, // cancel it, but only if it is waiting in this pool
    EVENT_REJECT,   // it can never run, and `status` says why

    // To one that a worker or another node has.
    EVENT_RAN,      // its attempt began `duration_ns` ago
    EVENT_STOP,     // the scheduler wants it ended with `status`, or with STATUS_PREEMPTED
    EVENT_SIGNAL,   // somebody is sending it `signal`
    EVENT_RETURNED, // it is handed back, and this attempt has not begun
    EVENT_ENDED,    // its attempt is over, with `status`
    EVENT_LOST,     // its worker, the gateway or its node has died

    EVENT_CANCEL,
    EVENT_KINDS,
};

struct task_event {
    enum task_event_kind kind;

    // Whether a worker's task has had a signal that rules out another attempt. Only the worker's
    // slot has room to say so; a spilled task's state says it itself.
    bool was_signalled;

    union {
        unsigned lane;
        int64_t duration_ns;
        weir_status status;
        int signal;
    };
};

#define TASK_EVENT(name, ...) ((struct task_event){.kind = EVENT_##name, __VA_ARGS__})

// Returns `state` itself if the event changes nothing. Otherwise the new phase says what to do:
//
//     QUEUED     push it on its lane
//     HELD       hand it to the scheduler, which will queue it again
//     ENDING     end its worker
//     SPILLED    tell its node
//     FINISHED   write its result, and tell its submitter
union task_state lifecycle_next(union task_state state, const struct queue_terms *terms,
                                struct task_event event);

// How much longer a task may wait after `waited_ns`, or NEVER_NS. It is negative once it is late.
int64_t lifecycle_time_left_ns(union task_state state, const struct queue_terms *terms,
                               int64_t waited_ns);

bool lifecycle_has_retries(union task_state state, const struct queue_terms *terms);

// Whether a task that has been sent this signal is never to start again.
bool lifecycle_signal_is_final(int signal);
