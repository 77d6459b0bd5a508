#include "scheduler/alloc/holders.h"

#include "scheduler/state/channels.h"
#include "scheduler/state/counters.h"
#include "scheduler/state/leases.h"
#include "scheduler/state/workers.h"
#include "shm/channel.h"
#include "shm/channel_lanes.h"
#include "shm/eventcount.h"

struct holders holders_count(channel_id channel)
{
    struct holders holders = {0};
    FOR_EACH_HOLDER(worker, channel) {
        holders.count++;
        holders.idle += !workers_task(worker) && !workers_is_ending(worker);
        holders.preparing += !workers_slot(worker)->prepared;
    }
    return holders;
}

bool holders_has_actor(channel_id channel)
{
    return channels_actor(channel) && leases_first_holder(channel);
}

int holders_wake_idle(channel_id channel, uint64_t count)
{
    int woken = 0;
    FOR_EACH_HOLDER(worker, channel) {
        if (count > 0 && !workers_task(worker)) {
            woken += eventcount_notify(&workers_slot(worker)->eventcount);
            count--;
        }
    }
    return woken;
}

void holders_repeat_wakeups(channel_id channel, uint64_t count)
{
    struct channel *shared = &segment->shared->channels[channel];
    for (int place = 0; place < SPINNERS; place++) {
        worker_id worker = shared->spinners[place];
        if (worker && (worker >= WORKER_SLOTS_MAX || leases_channel(worker) != channel ||
                       workers_task(worker)))
            channel_remove_spinner(shared, worker, place);
    }

    // A client may have stopped halfway through unparking its lane.
    channel_lanes_note_change(segment, channel);
    COUNTER_ADD(wakeups_repeated, holders_wake_idle(channel, count));
}
