#include "gateway/membership/load.h"

#include <string.h>

#include "gateway/core/gateway.h"
#include "policy/policy.h"
#include "policy/spill.h"
#include "shm/accounting.h"
#include "shm/lane.h"
#include "shm/worker_slot.h"

static uint64_t depth_of(lane_id lane)
{
    uint64_t depth;
    lane_measure(segment, lane, &(struct lane_front){0}, &depth);
    return depth;
}

static int64_t within_cap(int64_t count, int cap, int used)
{
    return cap == WEIR_NO_CAP ? count : MIN(count, MAX(cap - used, 0));
}

static void add_channel(struct pool_load *pool_load, channel_id channel)
{
    const struct channel_key *key = &control->channels.at[channel].key;
    enum obstacle_kind obstacle = control->channels.at[channel].obstacle;
    uint64_t waiting = pool_load->waiting[channel] + depth_of(lane_of_channel(channel));

    pool_load->has_work |= waiting > 0 || (channel_actor(key) && pool_load->is_open[channel]) ||
                           (channel_group(key) && control->groups.at[channel_group(key)].id);
    pool_load->is_at_soft_cap[key->class] |= obstacle == OBSTACLE_SOFT_CAP;
    if (channel_actor(key) || channel_group(key) || obstacle == OBSTACLE_ELSEWHERE ||
        obstacle == OBSTACLE_SOFT_CAP || !amounts_cover(&control->totals, &key->needs))
        return;

    // Tasks that a cap holds back are not ready.
    const struct class_entry *class = &control->classes.at[key->class];
    int client_cap = key->placement.is_inbound ? WEIR_NO_CAP : class->client_cap;
    int64_t ready = within_cap((int64_t)waiting, class->cap, pool_load->used[key->class]);
    ready = within_cap(ready, client_cap, pool_load->used[key->class]);
    pool_load->used[key->class] += (int)MIN(ready, WORKERS_MAX);
    spill_add_load(&pool_load->load, &key->needs, ready);
}

void load_measure(struct pool_load *pool_load)
{
    memset(pool_load, 0, sizeof *pool_load);
    pool_load->free = accounting_free(segment);
    pool_load->tasks_run = control->counters.tasks_run + gateway_slot->tasks_spilled;

    FOR_EACH_LIVE(worker, control->workers) {
        channel_id channel = control_worker_channel(control, worker);
        bool is_busy = control->channels.at[channel].key.kind == CHANNEL_ACTOR ||
                       worker_slot_task(segment, worker);
        pool_load->used[control->channels.at[channel].key.class] += is_busy;
        pool_load->has_work |= is_busy;
        pool_load->tasks_run += segment->shared->worker_slots[worker].tasks_run;
    }

    FOR_EACH_LIVE(queue, control->queues) {
        const struct queue_entry *entry = &control->queues.at[queue];
        pool_load->is_open[entry->channel] |= entry->phase != QUEUE_SPENT;
        pool_load->has_work |= gateway_slot->away[queue] > 0;
        if (control->queues.lane_channels[queue])
            pool_load->waiting[entry->channel] += depth_of(queue);
    }

    FOR_EACH_LIVE(channel, control->channels)
        add_channel(pool_load, channel);
}
