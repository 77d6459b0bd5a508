// The catalog: queues, and the channels, classes, identities and resources that they refer to.
// Those are made as queues need them, and swept away once nothing refers to them, so a scheduler
// that dies halfway through opening a queue leaves nothing that its successor must undo.
#pragma once

#include "shm/wire.h"

// For the keeper, before the first scheduler: enters the resources and the operator's classes.
struct settings;
void catalog_found(struct books *fresh, const struct settings *given);

void catalog_start(void);

// Takes the descriptors that it keeps out of `fds`.
int catalog_open_queue(client_id client, const struct request *request, struct fds *fds,
                       queue_id *queue);

// The pool's own queue with the same terms as a client's, for detached tasks.
int catalog_open_twin(queue_id original, queue_id *twin);

// Takes the lane away from the workers. Closing does that too.
void catalog_unlist_lane(queue_id queue);
void catalog_close_queue(queue_id queue);

int catalog_set_cap(const char *class_name, int64_t cap);

// The lowest of the operator's cap and the open queues', or WEIR_NO_CAP.
int catalog_cap(class_id class);

// Something may no longer be referred to. catalog_sweep() does nothing until this is called.
void catalog_loosen(void);
void catalog_sweep(void);

// The queues of a channel. The body must not close any.
queue_id catalog_first_queue(channel_id channel);
queue_id catalog_next_queue(queue_id queue);
#define FOR_EACH_QUEUE(queue, channel) \
    for (queue_id queue = catalog_first_queue(channel); queue; (queue) = catalog_next_queue(queue))
