// Finds or makes all that a new queue needs: its class, runtime environment, actor and channel.
#pragma once

#include "shm/wire.h"

int opening_open(client_id client, const struct request *request, const struct fds *fds,
                 queue_id *queue);

// The same, but the queue is not entered. What it refers to lasts until the next sweep.
int opening_describe(const struct request *request, int runtime_env_fd, struct queue_entry *entry);

// A queue like the original, for a client that asked with this request, at another priority.
int opening_copy(queue_id original, uint64_t request, int priority, queue_id *copy);

// The same for the scheduler's own use, made only if there is none: the pool's, for detached tasks,
// or else one that closes with the original.
int opening_find_variant(queue_id original, client_id client, int priority, queue_id *variant);
