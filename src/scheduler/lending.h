// Tasks that are blocked on other tasks. A task waits through a client of its own, which says so at
// its slot. The scheduler lends its CPU meanwhile.
#pragma once

#include "shm/control.h"

// Some client slot may have changed. lending_update() does nothing until this is called.
void lending_touch(void);
void lending_update(void);

// The worker whose task is blocked in this client, or 0.
worker_id lending_worker(client_id client);
