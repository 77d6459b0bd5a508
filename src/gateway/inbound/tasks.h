// Other nodes' tasks, which the gateway submits to this pool as any client would. A inbound task
// either runs here or is refused, and is never passed on. One that has not started within the
// time-out is taken out of line and refused, so a stale view costs its origin a moment and no
// attempt.
#pragma once

#include "gateway/inbound/queues.h"

bool inbound_tasks_exist(void);

// Alerts the workers to those that have arrived; once for a batch, and not for each.
void inbound_tasks_announce(void);

// Sends results, and refuses those that have waited too long.
void inbound_tasks_step(void);

// Refuses those that have not started, of one queue or with NULL of all.
void inbound_tasks_withdraw_all(const struct inbound_queue *queue);

// Its id in this pool, or 0.
weir_task inbound_tasks_find(const struct peer *peer, uint64_t outbound_task);

message_handler inbound_tasks_on_offer, inbound_tasks_on_order, inbound_tasks_on_stream;

// Cancels its inbound tasks, and drops their results.
void inbound_tasks_lose(struct peer *peer);
