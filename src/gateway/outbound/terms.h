// A queue's terms on their way from one pool to another.
#pragma once

#include "gateway/outbound/routes.h"
#include "shm/wire.h"

// At the origin: asks the route's node to open it, as the queue `model` is, and copies that queue's
// terms into the route.
int terms_send(struct route *route, queue_id model);

// The fields that queues and bundles share. `needs` is where the text goes.
Terms terms_of(const struct outbound_channel *outbound_channel, const struct amounts *amounts,
               char needs[NEEDS_TEXT_SIZE]);

// At the target: fills in a request to open a inbound queue or group.
int terms_read(const Terms *terms, struct request *request);

// Checks that this node has the directory, the command and the very same library. Returns a sealed
// file of the runtime environment as it is here, or an error, and then says in `code` what it
// lacks.
int terms_admit(const Terms *terms, int *code);
