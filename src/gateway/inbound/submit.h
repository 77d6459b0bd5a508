// Submits another node's task to this pool, as any client would.
#pragma once

#include "gateway/inbound/terms.h"
#include "gateway/inbound/values.h"
#include "gateway/stdio/pipes.h"

struct arrival {
    const struct peer *peer;
    const Offer *offer;
    struct bytes envelope;
    const struct held_values *values;
    uint64_t tag; // for its result
};

struct submission {
    weir_task id; // 0 until it has been accepted
    channel_id channel;
    int64_t deadline_ns; // how long it may wait, or 0
    struct pipes *pipes;
};

// `streams` are those of one command, or NULL.
int submit_open_queue(const struct inbound_terms *terms, const int streams[3], weir_queue **handle);

// With no `handle`, the task gets pipes and a queue of its own. The pipes stay even if it fails.
int submit_task(const struct inbound_terms *terms, weir_queue *handle,
                const struct arrival *arrival, struct submission *submission);

// Returns how much of its stdin the command has read.
uint64_t submit_close_pipes(struct submission *submission);

// The workers are alerted once for a batch, and not for each task. This ends the batch.
void submit_alert_workers(void);
