// What every part of the scheduler works on. Each table in the books is written by the module of
// its name; channels and queues by catalog.c, slabs by memory.c, and workers' leases by leases.c.
#pragma once

#include "policy/policy.h"
#include "scheduler/scheduler.h"

extern const struct estate *estate;
extern const struct settings *settings;
extern const struct segment *segment;
extern struct books *books;
extern struct board *board;
extern struct policy *policy;
extern int64_t now_ns; // when the present step began

static inline const struct channel_key *key_of(channel_id channel)
{
    return &books->channels.at[channel].key;
}

// Something is going on: keep ticking for a while.
void pool_stir(void);

// Begins to end the pool, at once or when its work is done.
void pool_stop(bool drain);
