// How many waiting tasks go before one.
#pragma once

#include "policy/policy.h"
#include "shm/lane.h"

enum { AHEAD_MAX = 1000000 };

// Those before it in its own lane, up to `max`.
uint64_t ahead_in_lane(weir_task id, lane_id lane, uint64_t max);

// Those too that wait for the same thing as it does: all of a higher priority, and the older ones
// of its own class and priority. Other classes of that priority take turns with it, so they do not
// count. It stops at AHEAD_MAX.
uint64_t ahead_in_pool(weir_task id, lane_id lane, channel_id channel,
                       const struct obstacle *obstacle);
