// Tasks that are blocked on other tasks. A task waits through a client of its own, which says so in
// its slot. The scheduler lends its CPU meanwhile.
#pragma once

#include "shm/control.h"

// Brings the leases into line with the clients' slots.
void lending_update(void);

// The worker whose task is blocked in this client, or 0.
worker_id lending_worker(client_id client);
