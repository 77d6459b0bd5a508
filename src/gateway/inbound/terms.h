// Turns the terms that another node has sent into requests to this pool's scheduler.
#pragma once

#include "gateway/membership/peers.h"

// How long a task, an actor or a bundle may stand in line here before it is refused.
#define START_TIMEOUT_NS (50 * MILLISECOND_NS)

// All that it takes to open a queue here.
struct inbound_terms {
    struct request request;
    int runtime_env; // a sealed file, as it is on this host
    Stdio stdio;     // unless that is NONE, each task has a queue of its own
};

// Each fails if the scheduler would cut the gateway off for the request.
int terms_read_route(const OpenRoute *open, struct request *request);
int terms_read_work(const Work *work, struct request *request);
