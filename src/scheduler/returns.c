#include "scheduler/returns.h"

#include "scheduler/demand.h"
#include "scheduler/memory.h"
#include "scheduler/pool.h"
#include "shm/lane.h"

static struct cell_allocator allocator;
static struct lane_writer writers[CHANNELS_MAX];

bool returns_start(void)
{
    return cell_allocator_open(&allocator, segment, CLIENT_POOL) == 0;
}

struct cell_allocator *returns_allocator(void)
{
    return &allocator;
}

void returns_open(channel_id channel)
{
    writers[channel] = (struct lane_writer){.lane = lane_of_channel(channel)};
    lane_reset(&shared->lanes[lane_of_channel(channel)]);
}

void returns_close(channel_id channel)
{
    lane_reset(&shared->lanes[lane_of_channel(channel)]);
    lane_abandon(&writers[channel], &allocator);
}

void returns_reclaim(channel_id channel)
{
    lane_reclaim(&writers[channel], &allocator);
}

bool returns_prepare(channel_id channel)
{
    return lane_prepare(&writers[channel], &allocator) ||
           (memory_grow(CLIENT_POOL, SIZE_CLASS_PAGE, MEMORY_FOR_RECOVERY) == 0 &&
            lane_prepare(&writers[channel], &allocator));
}

void returns_push(channel_id channel, weir_task id)
{
    lane_push(&writers[channel], segment, id);
    demand_touch(channel);
    pool_stir();
}
