// Acts on what has been marked as dirty, and then carries out the policy's decisions.
#pragma once

#include "policy/policy.h"
#include "shm/control.h"

void grants_start(struct policy *asked);

// Asks the policy until it has nothing more to say. Returns false if it broke off, to let other
// events in, and is to be called again at once.
bool grants_run(void);

// The worker is dead, and its task has been dealt with. Its actor's successor gets the lease at
// once.
void grants_end_lease_of_dead(worker_id worker);

// Tells the policy what runs, and that time has passed. Returns whether a grant waits for a worker.
bool grants_tick(void);
