#include "scheduler/leases.h"

#include "base/fault.h"
#include "base/list.h"
#include "base/process.h"
#include "scheduler/actors.h"
#include "scheduler/catalog.h"
#include "scheduler/classes.h"
#include "scheduler/demand.h"
#include "scheduler/devices.h"
#include "scheduler/groups.h"
#include "scheduler/lending.h"
#include "scheduler/log.h"
#include "scheduler/pool.h"
#include "scheduler/settle.h"
#include "scheduler/tasks.h"
#include "scheduler/workers.h"
#include "shm/channel.h"
#include "shm/eventcount.h"
#include "shm/lease.h"
#include "shm/worker_slot.h"

enum { GRANTS_AT_ONCE_MAX = 16 };

static struct holder {
    struct list in_channel;
    uint64_t tasks_at_tick;
    enum recall recall; // on a lease that is only promised
    bool owes_completion;
} holders[WORKER_SLOTS_MAX];

static struct list channel_holders[CHANNELS_MAX];

// No worker could be had, so grants wait for the next tick.
static bool out_of_workers;

static struct list *holders_of(channel_id channel)
{
    if (!channel_holders[channel].next)
        list_init(&channel_holders[channel]);
    return &channel_holders[channel];
}

static bool has_task(worker_id worker)
{
    return worker_slot_task(segment, worker) != 0;
}

static void count_lease(worker_id worker)
{
    const struct worker_entry *entry = &control->workers.at[worker];
    list_append(holders_of(entry->channel), &holders[worker].in_channel);
    policy_lease_began(policy, worker, entry->channel, entry->devices, entry->granted_ns);
    holders[worker].recall = RECALL_NONE;
}

void leases_start(void)
{
    FOR_EACH_LIVE(worker, control->workers)
        if (control->workers.at[worker].channel)
            count_lease(worker);

    // The last scheduler may have died halfway through an eviction, or before it rang about an
    // offer.
    FOR_EACH_LIVE(worker, control->workers) {
        if (control->workers.at[worker].is_actor && control->workers.at[worker].evicted)
            lease_seize(&shared->worker_slots[worker]);
        leases_check(worker);
        eventcount_notify(&shared->worker_slots[worker].eventcount);
        holders[worker].owes_completion = true;
    }
}

static void end_lease(worker_id worker)
{
    struct worker_entry *entry = &control->workers.at[worker];
    channel_id channel = entry->channel;
    if (!channel)
        return;

    channel_forget(&shared->channels[channel], worker);
    classes_count_times(worker);
    entry->channel = 0;
    entry->promised = false;
    FAULT_POINT(lease_over);

    list_remove(&holders[worker].in_channel);
    policy_lease_ended(policy, worker, now_ns);
    demand_touch(channel);
    if (channel_group(key_of(channel)))
        demand_touch(control->groups.at[channel_group(key_of(channel))].channel);
    if (!catalog_first_queue(channel))
        catalog_loosen();
}

static void offer_if_possible(worker_id worker)
{
    struct worker_entry *entry = &control->workers.at[worker];
    if (!devices_make_room(worker))
        return;

    entry->promised = false;
    lease_offer(&shared->worker_slots[worker], entry->channel);
    if (holders[worker].recall != RECALL_NONE)
        lease_recall(&shared->worker_slots[worker], holders[worker].recall);
}

void leases_check(worker_id worker)
{
    struct worker_entry *entry = &control->workers.at[worker];
    if (entry->channel && entry->promised) {
        offer_if_possible(worker);
        return;
    }

    enum lease_state state = lease_load(&shared->worker_slots[worker]).state;
    if (!entry->channel || (state != LEASE_NONE && state != LEASE_SEIZED) || has_task(worker))
        return;

    // An actor uses what it holds for as long as it lives.
    if (!entry->is_actor) {
        end_lease(worker);
    } else if (!entry->kill_ns) {
        entry->evicted = true;
        workers_retire(worker);
    }
}

static void recall(worker_id worker, enum recall when)
{
    if (!control->workers.at[worker].promised) {
        lease_recall(&shared->worker_slots[worker], when);
        leases_check(worker);
    } else if (when == RECALL_AT_ONCE) {
        end_lease(worker);
    } else {
        holders[worker].recall = when;
    }
}

bool leases_reclaim(worker_id worker)
{
    if (lease_load(&shared->worker_slots[worker]).state == LEASE_IDLE)
        recall(worker, RECALL_WHEN_IDLE);
    return control->workers.at[worker].channel == 0;
}

static void seize(worker_id worker)
{
    control->workers.at[worker].promised = false;
    holders[worker].owes_completion = true;
    lease_seize(&shared->worker_slots[worker]);
}

void leases_evict(worker_id worker, int status)
{
    // After this it starts no task, so the one that it has is its last.
    control->workers.at[worker].evicted = true;
    if (lease_load(&shared->worker_slots[worker]).state != LEASE_SEIZED)
        seize(worker);
    FAULT_POINT(lease_evicted);

    weir_task id = worker_slot_task(segment, worker);
    if (id && status == WEIR_CANCELLED)
        tasks_cancel(id);
    else if (id)
        control->counters.preemptions += tasks_end(id, status, NULL) != 0;
    else if (!shared->worker_slots[worker].prepared)
        workers_kill(worker);

    leases_check(worker);
    pool_stir();
}

void leases_dismiss(channel_id channel)
{
    FOR_EACH_SAFELY(struct holder, holder, holders_of(channel), in_channel) {
        worker_id worker = holder - holders;
        if (control->workers.at[worker].is_actor)
            leases_evict(worker, WEIR_CANCELLED);
        else
            recall(worker, RECALL_WHEN_IDLE);
    }
}

// A warm worker keeps to the GPUs that it has used, so those are preferred.
static bool grant(channel_id channel, uint64_t preferred)
{
    const struct channel_key *key = key_of(channel);
    uint64_t devices;
    worker_id worker =
        policy_place(policy, channel, preferred ?: workers_warm_devices(key), &devices)
            ? workers_provide(key, devices)
            : 0;
    if (!worker)
        return false;

    struct worker_entry *entry = &control->workers.at[worker];
    entry->granted_ns = now_ns;
    entry->promised = true;
    entry->channel = channel;
    FAULT_POINT(grant_entered);

    count_lease(worker);
    offer_if_possible(worker);
    demand_granted(channel);
    control->counters.leases_granted++;
    return true;
}

void leases_bequeath(worker_id worker)
{
    const struct worker_entry *entry = &control->workers.at[worker];
    channel_id channel = entry->channel;
    end_lease(worker);

    if (channel && entry->is_actor && !entry->evicted && shared->worker_slots[worker].prepared &&
        control->phase != POOL_ENDED && demand_measure(channel))
        grant(channel, entry->devices);
}

// These two return false if no worker could be had.
static bool grant_if_wanted(channel_id channel)
{
    // The tasks may have gone since they were counted.
    if (!demand_measure(channel))
        return true;

    pool_stir();
    if (!is_groups_own(channel))
        return !out_of_workers && grant(channel, 0);

    groups_reserve(channel);
    return true;
}

static bool obey(struct decision decision)
{
    switch (decision.action) {
    case ACTION_GRANT:
        return grant_if_wanted(decision.channel);
    case ACTION_CONTEST:
        recall(decision.lease, RECALL_WHEN_IDLE);
        break;
    case ACTION_RECALL:
        recall(decision.lease, RECALL_AFTER_TASK);
        break;
    case ACTION_HALT:
        recall(decision.lease, RECALL_AT_ONCE);
        break;
    case ACTION_EVICT:
        leases_evict(decision.lease, STATUS_PREEMPTED);
        break;
    case ACTION_SHRINK:
        groups_shrink(decision.channel, decision.kept);
        break;
    case ACTION_NONE:
        break;
    }
    return true;
}

bool leases_schedule(void)
{
    for (int grants = 0; grants < GRANTS_AT_ONCE_MAX;) {
        if (control->phase == POOL_ENDED)
            return true;

        lending_update();
        demand_update();
        struct decision decision = policy_next(policy, now_ns);
        if (decision.action == ACTION_NONE)
            return true;
        if (!obey(decision)) {
            out_of_workers = true;
            return true;
        }
        grants += decision.action == ACTION_GRANT;
    }
    return false;
}

struct holders leases_count_holders(channel_id channel)
{
    struct holders counts = {0};
    FOR_EACH(const struct holder, holder, holders_of(channel), in_channel) {
        worker_id worker = holder - holders;
        counts.count++;
        counts.idle += !has_task(worker) && control->workers.at[worker].kill_ns == 0;
        counts.preparing += !shared->worker_slots[worker].prepared;
    }
    return counts;
}

bool leases_has_actor(channel_id channel)
{
    return channel_actor(key_of(channel)) && !list_is_empty(holders_of(channel));
}

int leases_wake_idle(channel_id channel, uint64_t count)
{
    int woken = 0;
    FOR_EACH(const struct holder, holder, holders_of(channel), in_channel) {
        worker_id worker = holder - holders;
        if (count > 0 && !has_task(worker)) {
            woken += eventcount_notify(&shared->worker_slots[worker].eventcount);
            count--;
        }
    }
    return woken;
}

void leases_repeat_wakeups(channel_id channel, uint64_t count)
{
    struct channel *found = &shared->channels[channel];
    for (int place = 0; place < SPINNERS; place++) {
        worker_id worker = found->spinners[place];
        if (worker && (worker >= WORKER_SLOTS_MAX ||
                       control->workers.at[worker].channel != channel || has_task(worker)))
            channel_remove_spinner(found, worker, place);
    }

    control->counters.wakeups_repeated += leases_wake_idle(channel, count);
}

static bool seize_if_stopped(worker_id worker)
{
    const struct worker_entry *entry = &control->workers.at[worker];
    const struct worker_slot *slot = &shared->worker_slots[worker];
    if (lease_load(slot).state == LEASE_SEIZED || has_task(worker) || entry->kill_ns ||
        !process_is_stopped(entry->pid))
        return false;

    // Nobody can stand in for an actor.
    if (entry->is_actor) {
        settle_completion(slot->task);
        return false;
    }

    log_line("worker %d is stopped; going on without it", entry->pid);
    control->counters.leases_seized++;
    seize(worker);

    // If it went on with its set-up, it would be using what it no longer holds.
    if (entry->channel && !slot->prepared)
        workers_kill(worker);
    leases_check(worker);
    return true;
}

static void report_task(worker_id worker)
{
    const struct worker_slot *slot = &shared->worker_slots[worker];
    int64_t started_ns = has_task(worker) ? past_ns(slot->started_ns) : NEVER_NS;
    policy_lease_runs(policy, worker, started_ns, control->workers.at[worker].kill_ns != 0);
}

bool leases_tick(void)
{
    bool active = out_of_workers;
    bool seized = false;
    out_of_workers = false;

    FOR_EACH_LIVE(worker, control->workers) {
        const struct worker_slot *slot = &shared->worker_slots[worker];
        bool progressed = holders[worker].tasks_at_tick != slot->tasks_run;
        holders[worker].tasks_at_tick = slot->tasks_run;

        leases_check(worker);
        channel_id channel = control->workers.at[worker].channel;
        if (channel)
            report_task(worker);

        bool is_needed =
            channel && (lease_load(slot).state != LEASE_IDLE || demand_backlog(channel) > 0);
        if (is_needed && !progressed)
            seized |= seize_if_stopped(worker);
        active |= is_needed || progressed;
    }

    // Whatever stopped one may have stopped the others, and each would cost another two ticks.
    FOR_EACH_LIVE(worker, control->workers) {
        if (seized)
            seize_if_stopped(worker);

        // It may have been stopped between finishing a task and saying so.
        if (holders[worker].owes_completion && !has_task(worker)) {
            holders[worker].owes_completion = false;
            settle_completion(shared->worker_slots[worker].task);
        }
    }
    return active;
}
