#include "shm/channel_lanes.h"

#include "base/fault.h"

unsigned channel_lanes_list(const struct segment *segment, channel_id channel,
                            lane_id lanes[QUEUES_MAX])
{
    const struct queue_table *queues = &segment->control->queues;
    unsigned count = 0;
    for (uint32_t queue = 1, end = queues->end; queue < end; queue++)
        if (queues->lane_channels[queue] == channel && !channel_lanes_is_parked(segment, queue))
            lanes[count++] = queue;
    return count;
}

void channel_lanes_note_change(const struct segment *segment, channel_id channel)
{
    atomic_fetch_add(&segment->shared->channels[channel].lanes_version, 1);
}

void channel_lanes_unpark(const struct segment *segment, channel_id channel, queue_id queue)
{
    atomic_store(&segment->shared->parked_lanes[queue], false);
    FAULT_POINT(lane_unparked);
    channel_lanes_note_change(segment, channel);
}

void channel_lanes_park(const struct segment *segment, channel_id channel, queue_id queue)
{
    atomic_store(&segment->shared->parked_lanes[queue], true);
    FAULT_POINT(lane_parked);

    if (lane_peek(segment, queue, &(struct lane_front){0}) == LANE_EMPTY)
        channel_lanes_note_change(segment, channel);
    else
        channel_lanes_unpark(segment, channel, queue);
}
