#include "shm/lease.h"

#include "base/fault.h"
#include "shm/eventcount.h"

// The other side changes the word only a few times in a lease's life, so these loops are short.
// The scheduler bounds its own all the same, in case a task is scribbling on the worker slot.
enum { SWAPS_MAX = 64 };

static bool swap(struct worker_slot *slot, union lease *from, union lease to)
{
    return atomic_compare_exchange_strong(&slot->lease, &from->word, to.word);
}

static union lease in_state(union lease lease, enum lease_state state)
{
    lease.state = state;
    return lease;
}

enum lease_state lease_begin(struct worker_slot *slot, channel_id channel)
{
    union lease lease = lease_load(slot);
    do {
        if (lease.channel != channel || (lease.state != LEASE_FRESH && lease.state != LEASE_IDLE))
            return LEASE_NONE;
    } while (!swap(slot, &lease, in_state(lease, LEASE_BUSY)));

    FAULT_POINT(lease_begun);
    return lease.state;
}

bool lease_rest(struct worker_slot *slot)
{
    union lease lease = lease_load(slot);
    if (lease.state != LEASE_BUSY || lease.recall != RECALL_NONE ||
        !swap(slot, &lease, in_state(lease, LEASE_IDLE)))
        return false;

    FAULT_POINT(lease_rested);
    return true;
}

bool lease_return(struct worker_slot *slot)
{
    union lease lease = lease_load(slot);
    do {
        if (lease.state != LEASE_BUSY && lease.state != LEASE_SEIZED)
            return false;
    } while (!swap(slot, &lease, (union lease){.state = LEASE_NONE}));

    FAULT_POINT(lease_returned);
    return true;
}

void lease_offer(struct worker_slot *slot, channel_id channel)
{
    union lease fresh = {.state = LEASE_FRESH, .channel = channel};
    atomic_store(&slot->lease, fresh.word);
    FAULT_POINT(grant_offered);
    eventcount_notify(&slot->eventcount);
}

void lease_recall(struct worker_slot *slot, enum recall recall)
{
    union lease lease = lease_load(slot);

    for (int swaps = 0; swaps < SWAPS_MAX && lease.state != LEASE_NONE; swaps++) {
        union lease recalled = lease;
        recalled.recall = recall > lease.recall ? recall : lease.recall;
        if (swap(slot, &lease, lease.state == LEASE_IDLE ? (union lease){.word = 0} : recalled))
            break;
    }
    FAULT_POINT(lease_recalled);
}

void lease_seize(struct worker_slot *slot)
{
    union lease seized = {.state = LEASE_SEIZED, .recall = RECALL_AT_ONCE};
    atomic_store(&slot->lease, seized.word);

    // It says that it is back by returning the lease, which it cannot do asleep.
    eventcount_notify(&slot->eventcount);
}
