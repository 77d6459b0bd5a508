// The worker processes: starting them, ending them, and keeping as many as the settings say.
#pragma once

#include "shm/books.h"

void workers_start(void);

// Returns a worker that has this identity and no lease, starting one if need be; or 0.
worker_id workers_provide(identity_id identity);

// Looks at a worker that has called, or that the keeper has called about.
void workers_check(worker_id worker);

// SIGTERM now, and SIGKILL after the grace period.
void workers_terminate(worker_id worker);

// Returns whether some worker is on its way in or out.
bool workers_tick(void);

// When the next idle worker is due to retire, or NEVER_NS.
int64_t workers_next_retirement_ns(void);

// For a pool that is ending. Returns whether any worker is left.
bool workers_dismiss_all(void);

// For a pool whose keeper has died, so that nobody will report their exits.
void workers_kill_all(void);
