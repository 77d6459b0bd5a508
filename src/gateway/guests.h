// Other nodes' tasks, which the gateway submits to this pool as any client would. A guest either
// runs here or is refused, and is never passed on. One that has not started within the patience is
// taken out of line and refused, so a stale view costs its origin a moment and no attempt.
#pragma once

#include "gateway/guest_queues.h"

bool guests_exist(void);

// Alerts the workers to those that have arrived; once for a batch, and not for each.
void guests_announce(void);

// Sends results, and refuses those that have waited too long.
void guests_tend(void);

// Refuses those that have not started, of one queue or with NULL of all.
void guests_withdraw_all(const struct guest_queue *queue);

// Its id in this pool, or 0.
weir_task guests_find(const struct peer *peer, uint64_t flight);

letter_handler guests_on_offer, guests_on_order, guests_on_stream;

// Cancels its guests, and drops their results.
void guests_lose(struct peer *peer);
