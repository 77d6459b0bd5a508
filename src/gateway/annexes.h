// The queues that this pool keeps for other nodes' routes.
#pragma once

#include "gateway/letters.h"
#include "shm/wire.h"

// How long a guest, an actor or a bundle may stand in line here before it is refused.
#define PATIENCE_NS (50 * MILLISECOND_NS)

struct annex {
    struct list in_peer;
    struct peer *peer;
    uint64_t number;
    struct request request;
    int identity;
    Terms__Streams streams;
    weir_queue *queue;   // NULL if each task has streams, and so a queue, of its own
    unsigned references; // its route's, and one for each guest

    // For an actor's anchor.
    bool is_anchor;
    bool is_granted;
    int deaths; // as last told
    int64_t opened_ns;
};

struct annex *annexes_find(struct peer *peer, uint64_t number);

// `streams` may be NULL.
int annex_open_queue(struct annex *annex, const int streams[3], weir_queue **queue);

void annex_release(struct annex *annex);

// Tells origins how their actors are faring.
void annexes_tend(void);

letter_handler annexes_on_open, annexes_on_close;
void annexes_lose(struct peer *peer);
