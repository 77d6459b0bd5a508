// CPUs by number. A pinned lease has some to itself, and the other workers are kept off them. The
// policy counts only amounts, so a pool with more `cpu` than the host may grant what has to wait.
#pragma once

#include "policy/policy.h"
#include "shm/control.h"

// Why the channel's tasks cannot be pinned: OBSTACLE_INFEASIBLE if they never could, and
// OBSTACLE_SHORTAGE if one of its leases is waiting for CPUs.
struct obstacle cpus_explain(channel_id channel);

// Libraries count their CPUs once, so a worker that runs functions keeps its first. This is whether
// those would do for the channel, and are free.
bool cpus_suit(worker_id worker, const struct channel_key *key);

// Gives a promised lease its CPUs, if it is to be pinned. False if too few are free.
bool cpus_assign(worker_id worker);

// Those that two leases have, since one had lent them and has taken them back.
struct cpu_mask cpus_held_twice(void);

// Moves a worker to where its lease is to run, and others out of its way.
void cpus_place(worker_id worker);

// Lets the others have what pinned leases have given back, or lent.
void cpus_tick(void);
