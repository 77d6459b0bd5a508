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
#include "shm/bell.h"
#include "shm/channel.h"
#include "shm/lease.h"
#include "shm/seat.h"

enum { GRANTS_AT_ONCE_MAX = 16 };

static struct holder {
    struct list in_channel;
    uint64_t tasks_at_tick;
    enum lease_urge urge; // on a lease that is only promised
    bool owes_notice;
} holders[SEATS_MAX];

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
    return seat_task(segment, worker) != 0;
}

static void count_lease(worker_id worker)
{
    const struct worker_entry *entry = &books->workers.at[worker];
    list_append(holders_of(entry->channel), &holders[worker].in_channel);
    policy_lease_began(policy, worker, entry->channel, entry->devices, entry->granted_ns);
    holders[worker].urge = LEASE_KEEP;
}

void leases_start(void)
{
    FOR_EACH_LIVE(worker, books->workers)
        if (books->workers.at[worker].channel)
            count_lease(worker);

    // The last scheduler may have died halfway through an eviction, or before it rang about an
    // offer.
    FOR_EACH_LIVE(worker, books->workers) {
        if (books->workers.at[worker].is_actor && books->workers.at[worker].evicted)
            lease_seize(&board->seats[worker]);
        leases_check(worker);
        bell_ring(&board->seats[worker].bell);
        holders[worker].owes_notice = true;
    }
}

static void end_lease(worker_id worker)
{
    struct worker_entry *entry = &books->workers.at[worker];
    channel_id channel = entry->channel;
    if (!channel)
        return;

    channel_forget(&board->channels[channel], worker);
    classes_count_times(worker);
    entry->channel = 0;
    entry->promised = false;
    FAULT_POINT(lease_over);

    list_remove(&holders[worker].in_channel);
    policy_lease_ended(policy, worker, now_ns);
    demand_touch(channel);
    if (key_of(channel)->group)
        demand_touch(books->groups.at[key_of(channel)->group].channel);
    if (!catalog_first_queue(channel))
        catalog_loosen();
}

static void offer_if_possible(worker_id worker)
{
    struct worker_entry *entry = &books->workers.at[worker];
    if (!devices_make_room(worker))
        return;

    entry->promised = false;
    lease_offer(&board->seats[worker], entry->channel);
    if (holders[worker].urge != LEASE_KEEP)
        lease_urge(&board->seats[worker], holders[worker].urge);
}

void leases_check(worker_id worker)
{
    struct worker_entry *entry = &books->workers.at[worker];
    if (entry->channel && entry->promised) {
        offer_if_possible(worker);
        return;
    }

    enum lease_state state = lease_load(&board->seats[worker]).state;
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

static void urge(worker_id worker, enum lease_urge when)
{
    if (!books->workers.at[worker].promised) {
        lease_urge(&board->seats[worker], when);
        leases_check(worker);
    } else if (when == LEASE_AT_ONCE) {
        end_lease(worker);
    } else {
        holders[worker].urge = when;
    }
}

bool leases_reclaim(worker_id worker)
{
    if (lease_load(&board->seats[worker]).state == LEASE_IDLE)
        urge(worker, LEASE_WHEN_IDLE);
    return books->workers.at[worker].channel == 0;
}

static void seize(worker_id worker)
{
    books->workers.at[worker].promised = false;
    holders[worker].owes_notice = true;
    lease_seize(&board->seats[worker]);
}

void leases_evict(worker_id worker, int status)
{
    // After this it starts no task, so the one that it has is its last.
    books->workers.at[worker].evicted = true;
    if (lease_load(&board->seats[worker]).state != LEASE_SEIZED)
        seize(worker);
    FAULT_POINT(lease_evicted);

    weir_task id = seat_task(segment, worker);
    if (id && status == WEIR_CANCELLED)
        tasks_cancel(id);
    else if (id)
        books->counters.preemptions += tasks_end(id, status, NULL) != 0;
    else if (!board->seats[worker].prepared)
        workers_kill(worker);

    leases_check(worker);
    pool_stir();
}

void leases_dismiss(channel_id channel)
{
    FOR_EACH_SAFELY(struct holder, holder, holders_of(channel), in_channel) {
        worker_id worker = holder - holders;
        if (books->workers.at[worker].is_actor)
            leases_evict(worker, WEIR_CANCELLED);
        else
            urge(worker, LEASE_WHEN_IDLE);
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

    struct worker_entry *entry = &books->workers.at[worker];
    entry->granted_ns = now_ns;
    entry->promised = true;
    entry->channel = channel;
    FAULT_POINT(grant_entered);

    count_lease(worker);
    offer_if_possible(worker);
    demand_granted(channel);
    books->counters.leases_granted++;
    return true;
}

void leases_bequeath(worker_id worker)
{
    const struct worker_entry *entry = &books->workers.at[worker];
    channel_id channel = entry->channel;
    end_lease(worker);

    if (channel && entry->is_actor && !entry->evicted && board->seats[worker].prepared &&
        books->phase != POOL_ENDED && demand_measure(channel))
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
        urge(decision.lease, LEASE_WHEN_IDLE);
        break;
    case ACTION_RECALL:
        urge(decision.lease, LEASE_AFTER_TASK);
        break;
    case ACTION_HALT:
        urge(decision.lease, LEASE_AT_ONCE);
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
        if (books->phase == POOL_ENDED)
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
        counts.idle += !has_task(worker) && books->workers.at[worker].kill_ns == 0;
        counts.preparing += !board->seats[worker].prepared;
    }
    return counts;
}

bool leases_has_actor(channel_id channel)
{
    return key_of(channel)->actor && !list_is_empty(holders_of(channel));
}

int leases_wake_idle(channel_id channel, uint64_t count)
{
    int woken = 0;
    FOR_EACH(const struct holder, holder, holders_of(channel), in_channel) {
        worker_id worker = holder - holders;
        if (count > 0 && !has_task(worker)) {
            woken += bell_ring(&board->seats[worker].bell);
            count--;
        }
    }
    return woken;
}

void leases_repeat_wakeups(channel_id channel, uint64_t count)
{
    struct channel *shared = &board->channels[channel];
    for (int post = 0; post < LOOKOUTS; post++) {
        worker_id worker = shared->lookouts[post];
        if (worker && (worker >= SEATS_MAX || books->workers.at[worker].channel != channel ||
                       has_task(worker)))
            channel_leave_post(shared, worker, post);
    }

    books->counters.wakeups_repeated += leases_wake_idle(channel, count);
}

static bool seize_if_stopped(worker_id worker)
{
    const struct worker_entry *entry = &books->workers.at[worker];
    const struct seat *seat = &board->seats[worker];
    if (lease_load(seat).state == LEASE_SEIZED || has_task(worker) || entry->kill_ns ||
        !process_is_stopped(entry->pid))
        return false;

    // Nobody can stand in for an actor.
    if (entry->is_actor) {
        settle_notice(seat->task);
        return false;
    }

    log_line("worker %d is stopped; going on without it", entry->pid);
    books->counters.leases_seized++;
    seize(worker);

    // If it went on with its set-up, it would be using what it no longer holds.
    if (entry->channel && !seat->prepared)
        workers_kill(worker);
    leases_check(worker);
    return true;
}

static void report_task(worker_id worker)
{
    const struct seat *seat = &board->seats[worker];
    int64_t started_ns = has_task(worker) ? past_ns(seat->started_ns) : NEVER_NS;
    policy_lease_runs(policy, worker, started_ns, books->workers.at[worker].kill_ns != 0);
}

bool leases_tick(void)
{
    bool active = out_of_workers;
    bool seized = false;
    out_of_workers = false;

    FOR_EACH_LIVE(worker, books->workers) {
        const struct seat *seat = &board->seats[worker];
        bool progressed = holders[worker].tasks_at_tick != seat->tasks_run;
        holders[worker].tasks_at_tick = seat->tasks_run;

        leases_check(worker);
        channel_id channel = books->workers.at[worker].channel;
        if (channel)
            report_task(worker);

        bool is_needed =
            channel && (lease_load(seat).state != LEASE_IDLE || demand_backlog(channel) > 0);
        if (is_needed && !progressed)
            seized |= seize_if_stopped(worker);
        active |= is_needed || progressed;
    }

    // Whatever stopped one may have stopped the others, and each would cost another two ticks.
    FOR_EACH_LIVE(worker, books->workers) {
        if (seized)
            seize_if_stopped(worker);

        // It may have been stopped between finishing a task and saying so.
        if (holders[worker].owes_notice && !has_task(worker)) {
            holders[worker].owes_notice = false;
            settle_notice(board->seats[worker].task);
        }
    }
    return active;
}
