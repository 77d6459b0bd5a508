// The workers that hold a channel's leases: what they are doing, and waking them.
#pragma once

#include "shm/control.h"

struct holders {
    int count;
    int idle;      // those that have no task, and will take one
    int preparing; // those that are not yet able to
};

struct holders holders_count(channel_id channel);

// Whether it is an actor's channel, and the actor has a worker here.
bool holders_has_actor(channel_id channel);

// Notifies up to `count` of those that have no task. Returns how many were asleep.
int holders_wake_idle(channel_id channel, uint64_t count);

// The same for a channel where nothing has moved, whose marks may be those of the dead.
void holders_repeat_wakeups(channel_id channel, uint64_t count);
