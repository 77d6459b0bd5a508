// The identities that queues and workers have, and how workers fare in taking them on.
#pragma once

#include "shm/books.h"

// Finds or enters the identity in the sealed file `fd`, which stays the caller's.
int identities_find(int fd, identity_id *identity);
void identities_sweep(void);

// A worker has, or has not, got as far as being able to run tasks. A failure that it could not
// explain may be bad luck, so only several in a row break the identity.
void identities_note_success(identity_id identity);
void identities_note_failure(identity_id identity, bool certain, const char *message);

// After a failure no worker is started for a while. If the identity is broken, `*message` says why
// its tasks are to fail meanwhile; else it is NULL.
bool identities_is_resting(identity_id identity, const char **message);
