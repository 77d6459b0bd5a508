// A handle's results as they come in.
#pragma once

#include "client/handle.h"

void inbox_open(struct inbox *inbox, const struct cell_allocator *allocator);
void inbox_close(struct inbox *inbox);

// With the lock held. The second lets it go, waits a little if results are coming in a stream, and
// returns what is left of the time-out.
void inbox_hand_out(weir_pool *pool, weir_task id, union task_state state, weir_result *result);
RARE int64_t inbox_let_gather(weir_pool *pool, int64_t timeout_ns);
