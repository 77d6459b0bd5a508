// What keeps a channel's work from starting here: what the policy says, unless the work belongs on
// other nodes, cannot be pinned or is in a paused pool.
#pragma once

#include "policy/policy.h"
#include "shm/control.h"

void obstacles_start(const struct policy *asked);

// Whether the channel gets no leases here, or its group no bundles, because its work belongs on
// other nodes or is for the gateway to place.
bool obstacles_is_elsewhere(channel_id channel);

// Whether that is so, or something else that the policy does not know of rules them out for now.
bool obstacles_bar_leases(channel_id channel);

// Whether the gateway is known to have a node for the channel, or has yet to say.
bool obstacles_may_reach(channel_id channel);

// Work in a bundle that is not reserved has its group's, if that rules this pool out.
struct obstacle obstacles_find(channel_id channel);

// What keeps the channel's work from starting on any node: the clients' cap holds across them all.
struct obstacle obstacles_find_anywhere(channel_id channel);

// Whether it rules this pool out; and whether no other node would do either.
bool obstacles_is_lasting(const struct obstacle *obstacle);
bool obstacles_is_infeasible(channel_id channel, const struct obstacle *obstacle);
