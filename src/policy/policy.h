// Who runs next. The scheduler tells the policy what there is and what has happened, and asks it
// what to do. The policy makes no system call, reads no clock and sees no shared memory, so a test
// can drive it through hours in a moment. It keeps nothing that the scheduler cannot tell it again.
//
// It deals in leases, not tasks. A channel is a line of like tasks, and its demand is how many more
// leases it could use now. Classes, channels and leases go by the scheduler's numbers.
#pragma once

#include "base/resources.h"

enum { POLICY_NO_CAP = -1 };

struct policy_settings {
    int64_t quantum_ns;          // how long a lease is safe from a rival of its own priority
    int64_t starvation_limit_ns; // how long work waits before freed resources are held for it
};

struct policy;

// NULL if there is no memory.
struct policy *policy_create(const struct policy_settings *settings, const struct amounts *totals);
void policy_destroy(struct policy *policy);

// ---- What there is ------------------------------------------------------------------------------

void policy_set_class(struct policy *policy, unsigned class, int cap);

struct channel_terms {
    unsigned class;
    int priority;
    struct amounts needs;
};

void policy_open_channel(struct policy *policy, unsigned channel,
                         const struct channel_terms *terms);
void policy_close_channel(struct policy *policy, unsigned channel); // it must hold no lease

// ---- What has happened --------------------------------------------------------------------------

// `oldest_ns` is when the task at the front was submitted.
void policy_set_demand(struct policy *policy, unsigned channel, uint64_t demand, int64_t oldest_ns);

void policy_lease_began(struct policy *policy, unsigned lease, unsigned channel, int64_t now_ns);
void policy_lease_ended(struct policy *policy, unsigned lease, int64_t now_ns);

// Time has passed, and some work may have waited too long.
void policy_tick(struct policy *policy, int64_t now_ns);

// ---- What to do ---------------------------------------------------------------------------------

enum action {
    ACTION_NONE,
    ACTION_GRANT,   // a lease to `channel`
    ACTION_CONTEST, // take `lease` back as soon as it is idle
    ACTION_RECALL,  // take `lease` back after its present task
    ACTION_HALT,    // let `lease` start no task
};

struct decision {
    enum action action;
    unsigned channel;
    unsigned lease;
};

// The next thing to do. The caller reports what came of it and asks again, until ACTION_NONE. A
// grant is proposed until it has been made or the demand has gone; anything else is said once.
struct decision policy_next(struct policy *policy, int64_t now_ns);
