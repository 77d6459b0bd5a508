// The scheduler's side of shm/lease.h: it offers leases to workers, recalls them, and takes them
// away.
#pragma once

#include "shm/lease.h"

// The last scheduler may have died halfway through any of these.
void leasing_start(void);

void leasing_grant(worker_id worker, channel_id channel, uint64_t devices);

// Offers a promised lease once it can, and ends one that the worker has given back.
void leasing_update(worker_id worker);

void leasing_recall(worker_id worker, enum recall when);

// Takes back an idle lease. Returns whether the worker now has none.
bool leasing_reclaim(worker_id worker);

// Takes back the pinned leases that have long been idle, since they keep the other workers off
// their CPUs; and those that have come to share one.
void leasing_review_pinned(void);

// For a worker that answers nothing. After this it starts no task.
void leasing_seize(worker_id worker);

// Whether it has been seized since this was last asked.
bool leasing_take_seized(worker_id worker);

// Takes the lease away, and ends its task with WEIR_CANCELLED or STATUS_PREEMPTED.
void leasing_evict(worker_id worker, int status);

// The channel will have no more tasks: takes back its idle leases, and retires its actor.
void leasing_dismiss(channel_id channel);

// Evicts the leases in the bundles that a group is giving up, and frees those that have emptied.
void leasing_empty_bundles(group_id group);

// The pool has ended. Cancels the worker's task; or if the journal is to keep that, ends its
// attempt as a crash or a preemption would. Returns false if it is too soon to tell.
bool leasing_end_with_pool(worker_id worker);
