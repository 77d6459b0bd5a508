// Measures what waits in each channel, and tells the policy how many more leases it could use.
#pragma once

#include "policy/policy.h"
#include "shm/control.h"

void demand_start(struct policy *told);

// Returns whether the channel could use another lease.
bool demand_measure(channel_id channel);

// The same, because a submitter or a worker found no idle holder; and after it has got one.
void demand_heard(channel_id channel);
void demand_granted(channel_id channel);

// Measures the channels, and repeats wake-ups that seem to be owed. Returns whether any needs the
// scheduler to go on ticking. Unless it `looks_at_all`, a large pool's idle ones take turns.
bool demand_tick(bool looks_at_all);

// As of the last measurement; it may count cancelled tasks.
uint64_t demand_backlog(channel_id channel);

// Whether it then had more work than its holders could start.
bool demand_waits(channel_id channel);

// Returns a channel that has been measured since it was last returned; or 0.
channel_id demand_take_measured(void);
