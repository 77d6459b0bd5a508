// Which clients' lanes a channel's readers must look in.
//
// The control region lists the lanes of each channel. In one that has many, the scheduler parks
// those that stand empty, so that a look costs as much as there are lanes in use:
//
//     scheduler                          client
//     mark the lane as parked            push a task
//     if it is not empty, unpark it      if it is parked, unpark it
//
// Each side writes and then reads, so one of them unparks a lane that has a task. Every change is
// followed by a new version, and a reader lists the lanes again when it sees one.
#pragma once

#include "shm/lane.h"

static inline uint32_t channel_lanes_version(const struct segment *segment, channel_id channel)
{
    return atomic_load(&segment->shared->channels[channel].lanes_version);
}

// Fills in the lanes that are listed and not parked, and returns how many. Read the version first.
unsigned channel_lanes_list(const struct segment *segment, channel_id channel,
                            lane_id lanes[QUEUES_MAX]);

static inline bool channel_lanes_is_parked(const struct segment *segment, queue_id queue)
{
    return atomic_load(&segment->shared->parked_lanes[queue]);
}

RARE void channel_lanes_unpark(const struct segment *segment, channel_id channel, queue_id queue);

// For the scheduler. If a task arrives meanwhile, it may be left to alert the channel itself.
void channel_lanes_park(const struct segment *segment, channel_id channel, queue_id queue);
void channel_lanes_note_change(const struct segment *segment, channel_id channel);
