// The gateway's process, in a pool that joins a cluster: starting it, and clearing up after it.
#pragma once

#include <stdbool.h>

// The gateway's flag among the calling workers'.
enum { GATEWAY_FLAG = 0 };

void gateway_start(void);

// Buries a dead gateway, kills one that is stuck, and starts one when it is time. Returns whether
// it has work in hand, or is on its way in.
bool gateway_check(void);

// For a pool that is ending. Returns whether the gateway is still there.
bool gateway_dismiss(void);
