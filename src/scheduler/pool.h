// What every part of the scheduler works on. Each table in the control region is written by the
// module of its name; channels and queues by catalog.c, slabs by memory.c, and workers' leases by
// leases.c.
#pragma once

#include "base/error.h"
#include "policy/policy.h"
#include "scheduler/scheduler.h"

#define error_out_of_descriptors() \
    error_set(WEIR_ELIMIT, "the pool is out of descriptors (see ulimit -n)")

extern const struct pool_setup *setup;
extern const struct settings *settings;
extern const struct segment *segment;
extern struct control *control;
extern struct shared *shared;
extern struct policy *policy;
extern int64_t now_ns; // when the present step began

static inline const struct channel_key *key_of(channel_id channel)
{
    return &control->channels.at[channel].key;
}

// A group gets its bundles through a channel of its own, which has no tasks.
static inline bool is_groups_own(channel_id channel)
{
    return key_of(channel)->kind == CHANNEL_GROUP;
}

// A time from the shared region, which may be garbage, brought into the past.
static inline int64_t past_ns(int64_t time_ns)
{
    return MAX(MIN(time_ns, now_ns), 0);
}

// Something is going on: keep ticking for a while.
void pool_stir(void);

// Begins to end the pool, at once or when its work is done.
void pool_stop(bool drain);
