// Clients come, and go in two steps. As soon as one hangs up or misbehaves it is cut off: its lanes
// are unlisted and its tasks cancelled. Its memory is freed only once it has said that it has left,
// or its pidfd shows it dead. A closed socket proves neither, and a time-out proves nothing.
#pragma once

#include "shm/wire.h"

void clients_start(void);

// Takes the pidfd out of `fds`.
int clients_greet(client_id client, struct fds *fds);

// Takes the eventfd out of `fds`.
int clients_set_poll_fd(client_id client, struct fds *fds);

// Has the workers record spans until the client leaves.
void clients_trace(client_id client);

// Looks at the client slot of a client that somebody has called about.
void clients_check(client_id client);

// `reason` is for the log; NULL means that the client simply hung up.
void clients_cut_off(client_id client, const char *reason);

// Frees what departed clients have left. Returns whether some of it has to wait.
bool clients_tick(void);

// Wakes every client that is waiting, to find that the pool has ended.
void clients_wake_all(void);
