#include "scheduler/state/leases.h"

#include "base/fault.h"
#include "base/invariant.h"
#include "scheduler/state/actors.h"
#include "scheduler/state/channels.h"
#include "scheduler/state/classes.h"
#include "scheduler/state/counters.h"
#include "scheduler/state/dirty.h"
#include "scheduler/state/usage.h"
#include "shm/channel.h"
#include "shm/samples.h"

static struct lease_entry *table;
static struct policy *policy;
static worker_id first_holders[CHANNELS_MAX];
static struct id_link links[WORKER_SLOTS_MAX];

worker_id leases_first_holder(channel_id channel)
{
    return first_holders[channel];
}

worker_id leases_next_holder(worker_id worker)
{
    return links[worker].next;
}

static void set_grant(worker_id worker, enum grant_state state, channel_id channel)
{
    union grant grant = {.state = state, .channel = channel};
    table[worker].grant = grant.word;
}

static void take_in(worker_id worker)
{
    channel_id channel = leases_channel(worker);
    id_list_add(&first_holders[channel], links, worker);
    policy_lease_began(policy, worker, channel, table[worker].devices, table[worker].granted_ns);
    policy_lease_lends(policy, worker, table[worker].lends);
    dirty_mark_channel(channel);
}

void leases_start(struct lease_entry *given, const struct worker_table *workers,
                  struct policy *told)
{
    table = given;
    policy = told;
    FOR_EACH_LIVE(worker, *workers)
        if (leases_channel(worker))
            take_in(worker);
    dirty_mark(DIRTY_LENDING);
}

void leases_clear(worker_id worker)
{
    table[worker] = (struct lease_entry){0};
}

void leases_promise(worker_id worker, channel_id channel, uint64_t devices)
{
    const struct channel_key *key = channels_key(channel);
    struct lease_entry *entry = &table[worker];
    entry->devices = devices;
    entry->gpu_share = gpu_share(key->needs.of[RESOURCE_GPU]);
    entry->is_actor = key->kind == CHANNEL_ACTOR;
    entry->actor_deaths = actors_at(channel_actor(key))->deaths;
    entry->runtime_env = key->as.work.runtime_env;
    entry->granted_ns = now_ns;
    entry->lends = false;
    entry->is_pinned = false;
    entry->memory = key->needs.of[RESOURCE_MEMORY];
    set_grant(worker, GRANT_PROMISED, channel);
    FAULT_POINT(grant_entered);

    take_in(worker);
    COUNTER_ADD(leases_granted, 1);
}

void leases_pin(worker_id worker, const struct cpu_mask *cpus)
{
    table[worker].cpus = *cpus;
    table[worker].is_pinned = true;
}

void leases_note_affinity(worker_id worker, const struct cpu_mask *affinity)
{
    table[worker].affinity = *affinity;
}

void leases_advance(worker_id worker, enum grant_state state)
{
    if (leases_state(worker) == GRANT_NONE || leases_state(worker) >= state)
        return;

    if (leases_state(worker) == GRANT_PROMISED)
        table[worker].offered_ns = now_ns;
    set_grant(worker, state, leases_channel(worker));
    dirty_mark(DIRTY_ACTIVITY);
}

// What the worker has recorded under its lease goes to the class.
static void count_times(worker_id worker, class_id class)
{
    struct worker_slot *slot = &segment->shared->worker_slots[worker];
    struct times before = table[worker].counted;
    usage_count_cpu(worker);
    table[worker].counted = slot->times;
    classes_add_times(class, &table[worker].counted, &before);
    samples_end_lease(slot);
}

void leases_end(worker_id worker)
{
    channel_id channel = leases_channel(worker);
    if (!channel)
        return;

    channel_forget(&segment->shared->channels[channel], worker);
    count_times(worker, channels_key(channel)->class);
    set_grant(worker, GRANT_NONE, 0);
    FAULT_POINT(lease_over);

    id_list_remove(&first_holders[channel], links, worker);
    policy_lease_ended(policy, worker, now_ns);
    dirty_mark_channel(channel);
    dirty_mark_channel(channels_of_group(channel));
}

void leases_set_lending(worker_id worker, bool lends)
{
    if (table[worker].lends == lends)
        return;

    table[worker].lends = lends;
    if (leases_channel(worker))
        policy_lease_lends(policy, worker, lends);
}

void leases_mark_channel(worker_id worker)
{
    dirty_mark_channel(leases_channel(worker));
}

void leases_check(void)
{
    const struct worker_table *workers = &segment->control->workers;
    int count = 0;
    for (worker_id worker = 1; worker < workers->end; worker++) {
        INVARIANT((leases_state(worker) == GRANT_NONE) == !leases_channel(worker));
        INVARIANT(workers->at[worker].live || !leases_channel(worker));
        count += leases_channel(worker) != 0;
    }

    FOR_EACH_CHANNEL(channel) {
        const struct channel_key *key = channels_key(channel);
        FOR_EACH_HOLDER(worker, channel) {
            INVARIANT(leases_channel(worker) == channel);
            INVARIANT(key->kind == (table[worker].is_actor ? CHANNEL_ACTOR : CHANNEL_TASKS));
            INVARIANT(table[worker].runtime_env == key->as.work.runtime_env);
            INVARIANT(!table[worker].is_actor || !leases_next_holder(worker));
            count--;
        }
    }
    INVARIANT(count == 0);
}
