// Keeps the journal and the logs within their settings. What finished first goes first.
#pragma once

#include <stdint.h>

// One more task has finished, with a log of this size.
void prune_count(uint64_t log_size);

// What has been counted can no longer be trusted.
void prune_recount(void);

// Removes some of what is over the limits, in a transaction of its own. Returns 1 if there is more
// to remove, 0, or an error.
int prune_some(void);
