// The writer's tie to its pool.
#pragma once

#include "shm/wire.h"

extern const struct segment *segment;
extern const struct control *control;

int pool_attach(void);

// The writer exits if the pool has gone. `sent` and `received` may be NULL.
int pool_ask(struct request *request, const struct fds *sent, struct fds *received);

// Returns the pointer, or ends this writer if it is NULL. Its successor may find more memory.
void *must_have(void *allocated) __attribute__((returns_nonnull));
