#include "scheduler/alloc/leasing.h"

#include "base/fault.h"
#include "base/id_set.h"
#include "base/process.h"
#include "scheduler/alloc/cpus.h"
#include "scheduler/alloc/gpus.h"
#include "scheduler/alloc/limits.h"
#include "scheduler/state/channels.h"
#include "scheduler/state/counters.h"
#include "scheduler/state/groups.h"
#include "scheduler/state/leases.h"
#include "scheduler/state/workers.h"
#include "scheduler/tasks/transitions.h"
#include "shm/eventcount.h"
#include "shm/journal_slot.h"

#define PINNED_IDLE_NS (100 * MILLISECOND_NS)

static enum recall early_recalls[WORKER_SLOTS_MAX]; // of leases that are only promised
static struct id_set seized;

void leasing_start(void)
{
    FOR_EACH_WORKER(worker) {
        if (leases_at(worker)->is_actor && leases_state(worker) == GRANT_EVICTED)
            lease_seize(workers_slot(worker));
        leasing_update(worker);
        eventcount_notify(&workers_slot(worker)->eventcount);
        id_set_add(&seized, worker);
    }
}

static bool can_give_cpus_back(worker_id worker)
{
    return leases_at(worker)->is_pinned && !leases_at(worker)->is_actor &&
           leases_state(worker) == GRANT_OFFERED;
}

// The policy has room for them all, and would never ask.
static void recall_pinned(void)
{
    FOR_EACH_WORKER(worker)
        if (can_give_cpus_back(worker))
            lease_recall(workers_slot(worker), RECALL_AFTER_TASK);
}

static void offer_if_possible(worker_id worker)
{
    if (!cpus_assign(worker)) {
        recall_pinned();
        return;
    }
    if (!gpus_make_room(worker))
        return;

    cpus_place(worker);
    limits_apply(worker);
    leases_advance(worker, GRANT_OFFERED);
    lease_offer(workers_slot(worker), leases_channel(worker));
    if (early_recalls[worker] != RECALL_NONE)
        lease_recall(workers_slot(worker), early_recalls[worker]);
}

void leasing_grant(worker_id worker, channel_id channel, uint64_t devices)
{
    early_recalls[worker] = RECALL_NONE;
    leases_promise(worker, channel, devices);
    offer_if_possible(worker);
}

void leasing_update(worker_id worker)
{
    if (leases_state(worker) == GRANT_PROMISED) {
        offer_if_possible(worker);
        return;
    }

    enum lease_state state = lease_load(workers_slot(worker)).state;
    bool is_back = (state == LEASE_NONE || state == LEASE_SEIZED) && !workers_task(worker);
    if (leases_state(worker) == GRANT_NONE || !is_back)
        return;

    // An actor uses what it holds for as long as it lives.
    if (!leases_at(worker)->is_actor) {
        leases_end(worker);
    } else if (!workers_is_ending(worker)) {
        leases_advance(worker, GRANT_EVICTED);
        workers_retire(worker);
    }
}

void leasing_recall(worker_id worker, enum recall when)
{
    if (leases_state(worker) != GRANT_PROMISED) {
        lease_recall(workers_slot(worker), when);
        leasing_update(worker);
    } else if (when == RECALL_AT_ONCE) {
        leases_end(worker);
    } else {
        early_recalls[worker] = when;
    }
}

bool leasing_reclaim(worker_id worker)
{
    if (lease_load(workers_slot(worker)).state == LEASE_IDLE)
        leasing_recall(worker, RECALL_WHEN_IDLE);
    return !leases_channel(worker);
}

void leasing_review_pinned(void)
{
    static int64_t next_ns;
    static uint64_t tasks_run[WORKER_SLOTS_MAX];
    if (now_ns < next_ns)
        return;

    next_ns = now_ns + PINNED_IDLE_NS;
    struct cpu_mask twice = cpus_held_twice();
    FOR_EACH_WORKER(worker) {
        if (!can_give_cpus_back(worker))
            continue;

        struct cpu_mask shared = leases_at(worker)->cpus;
        cpu_mask_intersect(&shared, &twice);
        if (!cpu_mask_is_empty(&shared))
            leasing_recall(worker, RECALL_AFTER_TASK);
        else if (tasks_run[worker] == workers_slot(worker)->tasks_run)
            leasing_reclaim(worker);
        tasks_run[worker] = workers_slot(worker)->tasks_run;
    }
}

void leasing_seize(worker_id worker)
{
    leases_advance(worker, GRANT_OFFERED);
    id_set_add(&seized, worker);
    lease_seize(workers_slot(worker));
}

bool leasing_take_seized(worker_id worker)
{
    bool was_seized = id_set_has(&seized, worker);
    id_set_remove(&seized, worker);
    return was_seized;
}

// After this it starts no task, so the one that it has is its last.
static void bar_from_starting(worker_id worker)
{
    leases_advance(worker, GRANT_EVICTED);
    if (lease_load(workers_slot(worker)).state != LEASE_SEIZED)
        leasing_seize(worker);
    FAULT_POINT(lease_evicted);
}

void leasing_evict(worker_id worker, int status)
{
    bar_from_starting(worker);

    weir_task id = workers_task(worker);
    if (id && status == WEIR_CANCELLED)
        transitions_apply(id, TASK_EVENT(CANCEL), (struct cause){0});
    else if (id && transitions_apply(id, TASK_EVENT(STOP, .status = status), (struct cause){0}))
        COUNTER_ADD(preemptions, 1);
    else if (!id && !workers_slot(worker)->prepared)
        workers_kill(worker);

    leasing_update(worker);
}

bool leasing_end_with_pool(worker_id worker)
{
    bar_from_starting(worker);

    weir_task id = workers_task(worker);
    if (!task_journal_entry(segment, id)) {
        leasing_evict(worker, WEIR_CANCELLED);
        return true;
    }
    if (segment->control->stop_kind == STOP_CANCELS) {
        transitions_apply(id, TASK_EVENT(CANCEL), (struct cause){0, JOURNAL_CANCELLED_BY_STOP});
        return true;
    }

    // If it has yet to begin, it is about to be handed back, with its attempt unspent.
    if (worker_slot_awaits_journal(segment, worker, id) &&
        !process_is_stopped(workers_at(worker)->pid))
        return false;

    int status =
        channels_key(leases_channel(worker))->preemptible ? STATUS_PREEMPTED : WEIR_CRASHED;
    transitions_apply(id, TASK_EVENT(STOP, .status = status),
                      (struct cause){0, "it was running when the pool was stopped"});
    return true;
}

void leasing_dismiss(channel_id channel)
{
    FOR_EACH_HOLDER(worker, channel) {
        if (leases_at(worker)->is_actor)
            leasing_evict(worker, WEIR_CANCELLED);
        else
            leasing_recall(worker, RECALL_WHEN_IDLE);
    }
}

void leasing_empty_bundles(group_id group)
{
    const struct group_entry *entry = groups_at(group);
    if (entry->kept == entry->reserved)
        return;

    uint32_t end = entry->kept;
    FOR_EACH_WORKER(worker) {
        const struct channel_key *key = channels_key(leases_channel(worker));
        if (key->as.work.group != group || key->as.work.bundle < entry->kept)
            continue;

        leasing_evict(worker, entry->id ? STATUS_PREEMPTED : WEIR_CANCELLED);
        if (leases_channel(worker))
            end = MAX(end, key->as.work.bundle + 1);
    }
    groups_free_bundles(group, end);
}
