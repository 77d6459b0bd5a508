// The worker processes: starting them, ending them, and keeping as many as the settings say.
#pragma once

#include "shm/control.h"

void workers_start(void);

// Returns a worker that has no lease and can serve the channel on these GPUs, starting one if need
// be; or 0.
worker_id workers_provide(const struct channel_key *key, uint64_t devices);

// The GPUs of a worker that could serve the channel without starting afresh, or 0.
uint64_t workers_warm_devices(const struct channel_key *key);

// Looks at a worker that has called, or that the keeper has called about.
void workers_check(worker_id worker);

// Three ways to end a worker: ask it to exit; SIGTERM; SIGKILL. The first two end in the third.
void workers_retire(worker_id worker);
void workers_terminate(worker_id worker);
void workers_kill(worker_id worker);

// Returns whether some worker is on its way in or out.
bool workers_tick(void);

// When the next idle worker is due to retire, or NEVER_NS.
int64_t workers_next_retirement_ns(void);

// For a pool that is ending. Returns whether any worker is left.
bool workers_dismiss_all(void);

// For a pool whose keeper has died, so that nobody will report their exits.
void workers_kill_all(void);
