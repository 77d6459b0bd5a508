// The queues that this pool keeps for other nodes' routes.
#pragma once

#include "gateway/letters.h"
#include "shm/wire.h"

// How long a guest, an actor or a bundle may stand in line here before it is refused.
#define PATIENCE_NS (50 * MILLISECOND_NS)

struct guest_queue {
    struct list in_peer;
    struct peer *peer;
    uint64_t number;
    struct request request;
    int runtime_env;
    Terms__Streams streams;
    weir_queue *handle;  // NULL if each task has streams, and so a queue, of its own
    unsigned references; // its route's, and one for each guest

    // guests.c: an actor's calls that wait for room here, and when one last found none.
    unsigned kept_count;
    int64_t full_ns;

    // For an actor's anchor.
    bool is_anchor;
    bool is_granted;
    int deaths; // as last told
    int64_t opened_ns;
};

struct guest_queue *guest_queues_find(struct peer *peer, uint64_t number);

// Opens it in this pool, with the streams of one guest or with NULL.
int guest_queue_open(struct guest_queue *queue, const int streams[3], weir_queue **handle);

void guest_queue_release(struct guest_queue *queue);

// Tells origins how their actors are faring.
void guest_queues_tend(void);

letter_handler guest_queues_on_open, guest_queues_on_close;
void guest_queues_lose(struct peer *peer);
