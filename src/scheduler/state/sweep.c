#include "scheduler/state/sweep.h"

#include "scheduler/state/actors.h"
#include "scheduler/state/channels.h"
#include "scheduler/state/classes.h"
#include "scheduler/state/groups.h"
#include "scheduler/state/leases.h"
#include "scheduler/state/queues.h"
#include "scheduler/state/runtime_envs.h"
#include "scheduler/state/totals.h"
#include "scheduler/state/workers.h"

enum { QUEUES_PER_TICK = 256 };

static int queues_left; // that the last sweep saw, less so many for each tick since

static bool is_in_use(channel_id channel)
{
    return queues_first(QUEUES_IN_CHANNEL, channel) || leases_first_holder(channel) ||
           channels_at(channel)->outbound_quota > 0 || channels_at(channel)->is_delegated;
}

static void sweep_channels(void)
{
    struct id_set groups = {0};
    FOR_EACH_CHANNEL(channel) {
        if (is_in_use(channel))
            id_set_add(&groups, channel_group(channels_key(channel)));
        else if (!channels_is_group(channel))
            channels_drop(channel);
    }

    FOR_EACH_GROUP(group)
        if (!id_set_has(&groups, group))
            groups_drop_if_removed(group);
}

static void mark_runtime_env(struct id_set *in_use, runtime_env_id id)
{
    if (id != RUNTIME_ENV_COMMANDS)
        id_set_add(in_use, id);
}

void sweep_unused(void)
{
    sweep_channels();
    queues_left = 0;

    struct id_set actors = {0};
    struct id_set classes = {0};
    struct id_set runtime_envs = {0};
    struct amounts needed = {0};
    FOR_EACH_CHANNEL(channel) {
        const struct channel_key *key = channels_key(channel);
        id_set_add(&actors, channel_actor(key));
        id_set_add(&classes, key->class);
        if (key->kind != CHANNEL_GROUP)
            mark_runtime_env(&runtime_envs, key->as.work.runtime_env);
        for (int resource = 0; resource < RESOURCES_MAX; resource++)
            needed.of[resource] |= key->needs.of[resource];
    }
    FOR_EACH_QUEUE(queue) {
        mark_runtime_env(&runtime_envs, queues_at(queue)->runtime_env);
        queues_left++;
    }
    FOR_EACH_WORKER(worker)
        mark_runtime_env(&runtime_envs, leases_at(worker)->runtime_env);

    actors_sweep(&actors);
    classes_sweep(&classes);
    runtime_envs_sweep(&runtime_envs);
    totals_sweep(&needed);
}

void sweep_tick(void)
{
    queues_left -= QUEUES_PER_TICK;
    if (queues_left <= 0)
        sweep_unused();
}
