#include "scheduler/returns.h"

#include "scheduler/demand.h"
#include "scheduler/memory.h"
#include "scheduler/pool.h"
#include "shm/lane.h"

static struct stock stock;
static struct lane_writer writers[CHANNELS_MAX];

bool returns_start(void)
{
    return stock_open(&stock, segment, CLIENT_POOL) == 0;
}

struct stock *returns_stock(void)
{
    return &stock;
}

void returns_open(channel_id channel)
{
    writers[channel] = (struct lane_writer){.lane = lane_of_channel(channel)};
    lane_reset(&board->lanes[lane_of_channel(channel)]);
}

void returns_close(channel_id channel)
{
    lane_reset(&board->lanes[lane_of_channel(channel)]);
    lane_abandon(&writers[channel], &stock);
}

void returns_reclaim(channel_id channel)
{
    lane_reclaim(&writers[channel], &stock);
}

bool returns_prepare(channel_id channel)
{
    return lane_prepare(&writers[channel], &stock) ||
           (memory_grow(CLIENT_POOL, SIZE_CLASS_PAGE, MEMORY_FOR_RECOVERY) == 0 &&
            lane_prepare(&writers[channel], &stock));
}

void returns_push(channel_id channel, weir_task id)
{
    lane_push(&writers[channel], segment, id);
    demand_touch(channel);
    pool_stir();
}
