// A handle's copies of the results of detached tasks.
#pragma once

#include "client/handle.h"

// Fails unless it is a detached task that has not expired.
int detached_check(const struct segment *segment, weir_task id);

RARE int detached_wait(weir_pool *pool, weir_task id, int64_t timeout_ns, weir_result *result);
RARE int detached_release(weir_pool *pool, weir_task id); // with the lock held
void detached_release_all(weir_pool *pool);
