// Puts a queue's or a bundle's terms into the messages that ask another node to take it.
#pragma once

#include "gateway/core/host_check.h"
#include "gateway/outbound/channels.h"

// Where work goes. The peer is NULL if that is nowhere.
struct home {
    const struct peer *peer;
    uint64_t bundle; // the number of the one that it runs in, or 0
    uint64_t actor;  // the number of the route that holds its actor, or 0
};

// A queue as it was when its route was opened.
struct outbound_terms {
    uint64_t serial;
    struct queue_terms queue;
    Stdio stdio;
};

// Returns the queue's runtime environment, to be freed. Its data is NULL if the queue has closed.
struct bytes terms_read_queue(const struct outbound_channel *channel, queue_id queue,
                              struct outbound_terms *terms);

// `check` is NULL if the route only joins an actor that is there already.
void terms_send_route(const struct outbound_channel *channel, const struct outbound_terms *terms,
                      struct home home, uint64_t route, const struct host_check *check);
void terms_send_bundle(const struct outbound_channel *channel, const struct amounts *needs,
                       struct home home);
