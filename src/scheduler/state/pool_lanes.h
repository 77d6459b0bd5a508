// The scheduler's own lanes, one for each channel, through which tasks are retried and detached
// tasks are queued. They are not in the control region: a new scheduler empties them, and fills
// them again from the tasks' states.
#pragma once

#include "shm/cell_allocator.h"

bool pool_lanes_start(void);

// The pool's cells: the lanes' chunks, and detached tasks.
struct cell_allocator *pool_lanes_allocator(void);

void pool_lanes_open(channel_id channel);
void pool_lanes_close(channel_id channel);

// Gives back the chunks that the lane is done with.
void pool_lanes_reclaim(channel_id channel);

// Makes sure of room for one push. False only if the system is out of memory.
bool pool_lanes_prepare(channel_id channel);

// The task's state must be QUEUED in this channel's lane.
void pool_lanes_push(channel_id channel, weir_task id);
