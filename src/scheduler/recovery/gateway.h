// The gateway's process, in a pool that joins a cluster: starting it, and clearing up after it.
#pragma once

#include "scheduler/sys/events.h"
#include "shm/control.h"

// `on_request` is called when its socket is readable.
void gateway_start(struct process_entry *given, event_handler *on_request);

// Clears up after a dead gateway, kills one that is stuck, and starts one when it is time. Returns
// whether it has work in hand, or is on its way in or out.
bool gateway_look(void);

void gateway_kill(void);

// For a pool that is ending. Returns whether the gateway is still there.
bool gateway_dismiss(void);
