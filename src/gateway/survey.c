#include "gateway/survey.h"

#include <string.h>

#include "gateway/gateway.h"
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

static void add_channel(struct survey *survey, channel_id channel)
{
    const struct channel_key *key = &control->channels.at[channel].key;
    enum obstacle_kind obstacle = control->channels.at[channel].obstacle;
    uint64_t waiting = survey->waiting[channel] + depth_of(lane_of_channel(channel));

    survey->has_work |= waiting > 0 || (channel_actor(key) && survey->is_open[channel]) ||
                        (channel_group(key) && control->groups.at[channel_group(key)].id);
    survey->is_at_soft_cap[key->class] |= obstacle == OBSTACLE_SOFT_CAP;
    if (channel_actor(key) || channel_group(key) || obstacle == OBSTACLE_ELSEWHERE ||
        obstacle == OBSTACLE_SOFT_CAP || !amounts_cover(&control->totals, &key->needs))
        return;

    // Tasks that a cap holds back are not ready.
    const struct class_entry *class = &control->classes.at[key->class];
    int client_cap = key->placement.is_inbound ? WEIR_NO_CAP : class->client_cap;
    int64_t ready = within_cap((int64_t)waiting, class->cap, survey->used[key->class]);
    ready = within_cap(ready, client_cap, survey->used[key->class]);
    survey->used[key->class] += (int)MIN(ready, WORKERS_MAX);
    spill_add_load(&survey->load, &key->needs, ready);
}

void survey_take(struct survey *survey)
{
    memset(survey, 0, sizeof *survey);
    survey->free = accounting_free(segment);
    survey->tasks_run = control->counters.tasks_run + gateway_slot->tasks_spilled;

    FOR_EACH_LIVE(worker, control->workers) {
        const struct worker_entry *entry = &control->workers.at[worker];
        bool is_busy = entry->is_actor || worker_slot_task(segment, worker);
        survey->used[control->channels.at[entry->channel].key.class] += is_busy;
        survey->has_work |= is_busy;
        survey->tasks_run += segment->shared->worker_slots[worker].tasks_run;
    }

    FOR_EACH_LIVE(queue, control->queues) {
        const struct queue_entry *entry = &control->queues.at[queue];
        survey->is_open[entry->channel] |= entry->phase != QUEUE_SPENT;
        survey->has_work |= gateway_slot->away[queue] > 0;
        if (control->queues.lane_channels[queue])
            survey->waiting[entry->channel] += depth_of(queue);
    }

    FOR_EACH_LIVE(channel, control->channels)
        add_channel(survey, channel);
}
