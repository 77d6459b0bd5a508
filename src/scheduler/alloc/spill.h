// The scheduler's side of spilling: what the gateway is told, and what it may take. See
// shm/gateway_slot.h.
#pragma once

#include "policy/policy.h"
#include "shm/wire.h"

void spill_start(const struct policy *asked);

// Tells the gateway what is in the way of channels' work. The policy must have had its say.
void spill_publish(void);

// The gateway's requests.
int spill_set_quota(const struct request *request, uint64_t *quota);
int spill_delegate(const struct request *request, uint64_t *is_delegated);
int spill_set_placed(const struct request *request);
int spill_set_actor_deaths(const struct request *request);
