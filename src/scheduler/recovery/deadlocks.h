// Looks among blocked tasks for waits that can never end.
#pragma once

#include "policy/policy.h"

void deadlocks_start(struct policy *asked);

// Fails one task of a deadlock. The policy must know which tasks are blocked.
void deadlocks_tick(void);
