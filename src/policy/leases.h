// What is held: the leases of workers, the bundles of groups, and what they leave of each space.
#pragma once

#include "policy/model.h"

// No lease may be in it.
void space_open(struct space *space, const struct amounts *totals, uint64_t devices);
void space_resize(struct space *space, const struct amounts *totals);

// An actor keeps its lease for life, and a bundle goes only by preemption.
static inline bool lease_may_be_asked(const struct lease *lease, enum action action)
{
    return lease->asked < action && !lease->channel->is_actor && !lease->channel->group;
}

// Whether no waiting will bring it back. A blocked task may be waiting for the very work that
// waits for its lease.
static inline bool lease_is_lasting(const struct lease *lease)
{
    return lease->channel->group || lease->channel->is_actor || lease->lends;
}

// A total is overdrawn if it has been lowered, or if a blocked task has taken its CPU back.
static inline bool lease_is_overdrawn(const struct lease *lease)
{
    const struct amounts *free = &lease_space(lease)->free.amounts;
    FOR_EACH_RESOURCE(resource, lease->held_set)
        if (free->of[resource] < 0)
            return true;
    return false;
}

void lease_set_asked(struct lease *lease, enum action action);

// Notes that a worker's lease is being asked for, and returns the decision that does so.
struct decision lease_ask(struct policy *policy, struct lease *lease, enum action action);

// At each tick.
void leases_age(struct policy *policy);
