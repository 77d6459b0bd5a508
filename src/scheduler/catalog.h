// The catalog: queues, and the channels that they belong to. Channels, and the classes, runtime
// environments, actors and resources that those refer to, are made as queues need them and swept
// away once nothing refers to them. So a scheduler that dies halfway through opening a queue leaves
// nothing that its successor must undo.
#pragma once

#include "shm/wire.h"

void catalog_start(void);

// Finds or enters it.
int catalog_find_channel(const struct channel_key *key, channel_id *channel);

int catalog_open_queue(client_id client, const struct request *request, const struct fds *fds,
                       queue_id *queue);

// A queue like the original, for a client that asked with this request, at another priority.
int catalog_copy_queue(queue_id original, uint64_t request, int priority, queue_id *copy);

// The same for the scheduler's own use, made only if there is none: the pool's, for detached tasks,
// or else one that closes with the original.
int catalog_find_variant(queue_id original, client_id client, int priority, queue_id *variant);

// Takes the lane away from the workers. Closing does that too.
void catalog_unlist_lane(queue_id queue);
void catalog_set_phase(queue_id queue, enum queue_phase phase);
void catalog_spend_queue(queue_id queue); // with its variants
void catalog_close_queue(queue_id queue);

// Whether any queue of the channel may yet have tasks.
bool catalog_is_open(channel_id channel);

// Something may no longer be referred to. catalog_sweep() does nothing until this is called.
void catalog_loosen(void);
void catalog_sweep(void);

// The queues of a channel. The body must not close any.
queue_id catalog_first_queue(channel_id channel);
queue_id catalog_next_queue(queue_id queue);
#define FOR_EACH_QUEUE(queue, channel) \
    for (queue_id queue = catalog_first_queue(channel); queue; (queue) = catalog_next_queue(queue))
