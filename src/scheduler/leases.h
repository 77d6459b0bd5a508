// Carries out the policy's decisions: grants leases to workers, asks for them back, and takes them
// from workers that have stopped.
#pragma once

#include "shm/control.h"

void leases_start(void);

// Asks the policy until it has nothing more to say. Returns false if it broke off, to let other
// events in, and is to be called again at once.
bool leases_schedule(void);

// Ends the worker's lease if the worker has given it back.
void leases_check(worker_id worker);

// The worker is dead, and its task has been settled. Its actor's successor gets the lease at once.
void leases_bequeath(worker_id worker);

// Takes the lease away, and ends its task with `status`.
void leases_evict(worker_id worker, int status);

// The channel will have no more tasks: takes back its idle leases, and retires its actor.
void leases_dismiss(channel_id channel);

// Takes back an idle lease. Returns whether the worker now has none.
bool leases_reclaim(worker_id worker);

// Goes round stopped workers. Returns whether any lease is in use.
bool leases_tick(void);

struct holders {
    int count;
    int idle;      // those that have no task, and will take one
    int preparing; // those that are not yet able to
};

struct holders leases_count_holders(channel_id channel);

// Whether it is an actor's channel, and the actor has a worker here.
bool leases_has_actor(channel_id channel);

// Rings up to `count` of the holders that have no task. Returns how many were asleep.
int leases_wake_idle(channel_id channel, uint64_t count);

// The same for a channel where nothing has moved, whose marks may be those of the dead.
void leases_repeat_wakeups(channel_id channel, uint64_t count);
