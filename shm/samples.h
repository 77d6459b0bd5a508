// What a worker and its descendants use, as it was last measured. A worker that runs commands
// measures each of them. The scheduler measures one that runs functions, as a whole.
//
// The words are not of one instant, and nothing but reports and the memory limit rests on them.
#pragma once

#include "shm/segment.h"

// Forgets the samples of what came before `since_ns`.
void samples_begin(struct worker_slot *slot, int64_t since_ns, uint64_t leftover_size);

// Each adds to the slot's times too. `cpu_ns` is all that has been used since the beginning.
void samples_add_cpu(struct worker_slot *slot, int64_t cpu_ns, int64_t now_ns);
void samples_add_size(struct worker_slot *slot, uint64_t size);
void samples_add_peak(struct worker_slot *slot, uint64_t size);

// For the scheduler, once the lease's peak has gone to its class.
void samples_end_lease(struct worker_slot *slot);

// Whether they are of the command that the worker last claimed.
bool samples_are_of_attempt(const struct worker_slot *slot);
