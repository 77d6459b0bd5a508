#include "scheduler/leases.h"

#include "base/fault.h"
#include "base/list.h"
#include "base/process.h"
#include "scheduler/catalog.h"
#include "scheduler/demand.h"
#include "scheduler/log.h"
#include "scheduler/pool.h"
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
    return seat_task(segment, worker, &(union task_state){0}) != 0;
}

static void count_lease(worker_id worker)
{
    const struct worker_entry *entry = &books->workers.at[worker];
    list_append(holders_of(entry->channel), &holders[worker].in_channel);
    policy_lease_began(policy, worker, entry->channel, entry->granted_ns);
}

void leases_start(void)
{
    FOR_EACH_LIVE(worker, books->workers)
        if (books->workers.at[worker].channel)
            count_lease(worker);

    // The last scheduler may have offered a lease and died before it rang.
    FOR_EACH_LIVE(worker, books->workers) {
        leases_check(worker);
        bell_ring(&board->seats[worker].bell);
    }
}

void leases_end(worker_id worker)
{
    struct worker_entry *entry = &books->workers.at[worker];
    channel_id channel = entry->channel;
    if (!channel)
        return;

    channel_forget(&board->channels[channel], worker);
    entry->channel = 0;
    FAULT_POINT(lease_over);

    list_remove(&holders[worker].in_channel);
    policy_lease_ended(policy, worker, now_ns);
    demand_touch(channel);
    if (!catalog_first_queue(channel))
        catalog_loosen();
}

void leases_check(worker_id worker)
{
    enum lease_state state = lease_load(&board->seats[worker]).state;
    if ((state == LEASE_NONE || state == LEASE_SEIZED) && !has_task(worker))
        leases_end(worker);
}

static void urge(worker_id worker, enum lease_urge when)
{
    lease_urge(&board->seats[worker], when);
    leases_check(worker);
}

bool leases_reclaim(worker_id worker)
{
    if (lease_load(&board->seats[worker]).state == LEASE_IDLE)
        urge(worker, LEASE_WHEN_IDLE);
    return books->workers.at[worker].channel == 0;
}

static bool grant(channel_id channel)
{
    worker_id worker = workers_provide(books->channels.at[channel].identity);
    if (!worker)
        return false;

    struct worker_entry *entry = &books->workers.at[worker];
    entry->granted_ns = now_ns;
    entry->channel = channel;
    FAULT_POINT(grant_entered);

    lease_offer(&board->seats[worker], channel);
    count_lease(worker);
    demand_granted(channel);
    books->counters.leases_granted++;
    return true;
}

bool leases_schedule(void)
{
    for (int grants = 0; grants < GRANTS_AT_ONCE_MAX;) {
        demand_update();
        struct decision decision = policy_next(policy, now_ns);

        switch (decision.action) {
        case ACTION_NONE:
            return true;
        case ACTION_GRANT:
            // The tasks may have gone since they were counted.
            if (!demand_measure(decision.channel))
                break;

            pool_stir();
            out_of_workers = out_of_workers || !grant(decision.channel);
            if (out_of_workers)
                return true;
            grants++;
            break;
        case ACTION_CONTEST:
            urge(decision.lease, LEASE_WHEN_IDLE);
            break;
        case ACTION_RECALL:
            urge(decision.lease, LEASE_AFTER_TASK);
            break;
        case ACTION_HALT:
            urge(decision.lease, LEASE_AT_ONCE);
            break;
        }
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
    struct seat *seat = &board->seats[worker];
    pid_t pid = books->workers.at[worker].pid;
    if (lease_load(seat).state == LEASE_SEIZED || has_task(worker) || !process_is_stopped(pid))
        return false;

    log_line("worker %d is stopped; going on without it", pid);
    books->counters.leases_seized++;
    lease_seize(seat);
    leases_check(worker);
    return true;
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
        if (lease_load(&board->seats[worker]).state == LEASE_SEIZED)
            tasks_repeat_notice(board->seats[worker].task);
    }
    return active;
}
