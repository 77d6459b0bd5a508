#include "gateway/membership/load.h"

#include <string.h>

#include "gateway/core/gateway.h"
#include "policy/policy.h"
#include "policy/spill.h"
#include "shm/accounting.h"
#include "shm/channel_lanes.h"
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

// What the gateway is to place is no load here, even before the scheduler has said so.
static bool waits_for_resources(const struct channel_key *key, enum obstacle_kind obstacle)
{
    return key->kind == CHANNEL_TASKS && !channel_group(key) && obstacle != OBSTACLE_SOFT_CAP &&
           amounts_cover(&control->totals, &key->needs) &&
           !(placement_may_leave(&key->placement) &&
             placement_is_by_cluster(&key->placement, membership->node, membership->labels));
}

static void add_channel(struct load *load, channel_id channel)
{
    const struct channel_key *key = &control->channels.at[channel].key;
    enum obstacle_kind obstacle = control->channels.at[channel].obstacle;
    uint64_t waiting = load->channels[channel].waiting + depth_of(lane_of_channel(channel));

    load->entry_count++;
    load->has_work |= waiting > 0 || (channel_actor(key) && load->channels[channel].is_open) ||
                      (channel_group(key) && control->groups.at[channel_group(key)].id);
    load->classes[key->class].is_at_soft_cap |= obstacle == OBSTACLE_SOFT_CAP;
    if (waiting == 0 || !waits_for_resources(key, obstacle))
        return;

    // Tasks that a cap holds back are not ready.
    const struct class_entry *class = &control->classes.at[key->class];
    int *used = &load->classes[key->class].used;
    int client_cap = key->placement.is_inbound ? WEIR_NO_CAP : class->client_cap;
    int64_t ready = within_cap(within_cap((int64_t)waiting, class->cap, *used), client_cap, *used);
    *used += (int)MIN(ready, WORKERS_MAX);
    spill_add_load(&load->ready, &key->needs, ready);
}

void load_measure(struct load *load)
{
    bool was_prepared[WORKER_SLOTS_MAX] = {0};
    FOR_EACH_LIVE(worker, control->workers)
        was_prepared[worker] = segment->shared->worker_slots[worker].prepared;

    memset(load, 0, sizeof *load);
    load->free = accounting_free(segment);
    if (control_is_paused(control))
        load->free = (struct amounts){0};
    load->tasks_run = control->counters.tasks_run + gateway_slot()->tasks_spilled;

    FOR_EACH_LIVE(worker, control->workers) {
        channel_id channel = control_worker_channel(control, worker);
        const struct channel_key *key = &control->channels.at[channel].key;
        bool is_busy = channel_actor(key) || worker_slot_task(segment, worker);
        load->classes[key->class].used += is_busy;
        load->has_work |= is_busy;
        load->tasks_run += segment->shared->worker_slots[worker].tasks_run;

        // The lease of a worker that is being set up is not free. But its task is among the ready
        // ones, or another worker has taken it.
        if (channel && !is_busy && !was_prepared[worker] && !channel_group(key))
            amounts_add(&load->ready, &key->needs, -1);
    }

    FOR_EACH_LIVE(queue, control->queues) {
        const struct queue_entry *entry = &control->queues.at[queue];
        load->entry_count++;
        load->channels[entry->channel].is_open |= entry->phase != QUEUE_SPENT;
        load->has_work |= gateway_slot()->away[queue] > 0;
        if (control->queues.lane_channels[queue] && !channel_lanes_is_parked(segment, queue))
            load->channels[entry->channel].waiting += depth_of(queue);
    }

    FOR_EACH_LIVE(channel, control->channels)
        add_channel(load, channel);
}
