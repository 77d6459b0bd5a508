// The scheduler's side of spilling: which work is the gateway's to place, what the gateway may
// take, and what becomes of it when the gateway dies. See shm/gateway_slot.h.
#pragma once

#include "shm/wire.h"

// Whether the channel gets no leases here, or its group no bundles, because its work belongs on
// other nodes or is for the gateway to place.
bool spills_is_elsewhere(channel_id channel);

// Whether the gateway is known to have a node for the channel, or has yet to say.
bool spills_may_reach(channel_id channel);

// Tells the gateway what is in each channel's way. The policy must have had its say.
void spills_publish(void);

// The gateway's requests.
int spills_set_permits(const struct request *request, uint64_t *permits);
int spills_set_placed(const struct request *request);
int spills_set_actor_deaths(const struct request *request);

// The gateway has died: to each task that it had, and each actor, that is a crash.
void spills_settle(void);
