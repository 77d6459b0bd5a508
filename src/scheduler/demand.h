// Measures what waits in each channel, and tells the policy how many more leases it could use.
#pragma once

#include "shm/lane.h"

void demand_open(channel_id channel);

// The channel is to be measured by the next demand_update().
void demand_touch(channel_id channel);

// The same, because a submitter or a worker found no idle holder.
void demand_heard(channel_id channel);

void demand_update(void);

// Measures one channel now. Returns whether it could use another lease.
bool demand_measure(channel_id channel);

void demand_granted(channel_id channel);

// Measures every channel, repeats wake-ups that seem to be owed, and expires tasks that have missed
// their deadlines. Returns whether any channel needs the scheduler to go on ticking.
bool demand_tick(void);

// As of the last measurement; it may count cancelled tasks.
uint64_t demand_backlog(channel_id channel);

// Whether it then had more work than its holders could start.
bool demand_waits(channel_id channel);

// Visits the lanes that a channel's workers take from: the scheduler's, and then the clients'.
lane_id demand_next_lane(channel_id channel, lane_id lane);
#define FOR_EACH_LANE(lane, channel) \
    for (lane_id lane = lane_of_channel(channel); lane; (lane) = demand_next_lane(channel, lane))
