// The queues that this pool keeps for other nodes' routes.
#pragma once

#include "gateway/dispatch/messages.h"
#include "shm/wire.h"

// How long an inbound task, an actor or a bundle may stand in line here before it is refused.
#define TIMEOUT_NS (50 * MILLISECOND_NS)

struct inbound_queue {
    struct list in_peer;
    struct peer *peer;
    uint64_t number;
    struct request request;
    int runtime_env;
    Terms__Streams streams;
    weir_queue *handle;  // NULL if each task has streams, and so a queue, of its own
    unsigned references; // its route's, and one for each inbound task

    // inbound tasks.c: an actor's calls that wait for room here, and when one last found none.
    unsigned kept_count;
    int64_t full_ns;

    // For an actor's hold.
    bool is_hold;
    bool is_granted;
    int deaths; // as last told
    int64_t opened_ns;
};

struct inbound_queue *inbound_queues_find(struct peer *peer, uint64_t number);

// Opens it in this pool, with the streams of one inbound task or with NULL.
int inbound_queue_open(struct inbound_queue *queue, const int streams[3], weir_queue **handle);

void inbound_queue_release(struct inbound_queue *queue);

// Tells origins how their actors are faring.
void inbound_queues_step(void);

message_handler inbound_queues_on_open, inbound_queues_on_close;
void inbound_queues_lose(struct peer *peer);
