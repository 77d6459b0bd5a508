// What waits in a channel's lanes.
#pragma once

#include "shm/lane.h"

// Visits the lanes that a channel's workers take from: the pool's, and then the clients' that are
// not parked.
lane_id backlog_next_lane(channel_id channel, lane_id lane);
#define FOR_EACH_LANE(lane, channel) \
    for (lane_id lane = lane_of_channel(channel); lane; (lane) = backlog_next_lane(channel, lane))

struct backlog {
    uint64_t count; // it may count cancelled tasks
    int64_t oldest_ns;
    uint64_t heads; // changes whenever a task is taken
};

// A client whose lane is garbled is reported.
struct backlog backlog_measure(channel_id channel);

// Exact for the front of each lane. Further back, cancelled tasks count until they reach the front.
uint64_t backlog_count_queued(channel_id channel);

// Those that wait for other tasks, and are in no lane.
uint64_t backlog_count_dependent(channel_id channel);

// At each tick, before the channel is measured. See shm/channel_lanes.h.
void backlog_park_idle_lanes(channel_id channel);
