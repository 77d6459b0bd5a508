#include "shm/lease.h"

#include "base/fault.h"
#include "shm/bell.h"

// The other side changes the word only a few times in a lease's life, so these loops are short.
// The scheduler bounds its own all the same, in case a task is scribbling on the seat.
enum { SWAPS_MAX = 64 };

static bool swap(struct seat *seat, union lease *from, union lease to)
{
    return atomic_compare_exchange_strong(&seat->lease, &from->word, to.word);
}

static union lease in_state(union lease lease, enum lease_state state)
{
    lease.state = state;
    return lease;
}

enum lease_state lease_begin(struct seat *seat, channel_id channel)
{
    union lease lease = lease_load(seat);
    do {
        if (lease.channel != channel || (lease.state != LEASE_FRESH && lease.state != LEASE_IDLE))
            return LEASE_NONE;
    } while (!swap(seat, &lease, in_state(lease, LEASE_BUSY)));

    FAULT_POINT(lease_begun);
    return lease.state;
}

bool lease_rest(struct seat *seat)
{
    union lease lease = lease_load(seat);
    if (lease.state != LEASE_BUSY || lease.urge != LEASE_KEEP ||
        !swap(seat, &lease, in_state(lease, LEASE_IDLE)))
        return false;

    FAULT_POINT(lease_rested);
    return true;
}

bool lease_return(struct seat *seat)
{
    union lease lease = lease_load(seat);
    do {
        if (lease.state != LEASE_BUSY && lease.state != LEASE_SEIZED)
            return false;
    } while (!swap(seat, &lease, (union lease){.state = LEASE_NONE}));

    FAULT_POINT(lease_returned);
    return true;
}

void lease_offer(struct seat *seat, channel_id channel)
{
    union lease fresh = {.state = LEASE_FRESH, .channel = channel};
    atomic_store(&seat->lease, fresh.word);
    FAULT_POINT(grant_offered);
    bell_ring(&seat->bell);
}

void lease_urge(struct seat *seat, enum lease_urge urge)
{
    union lease lease = lease_load(seat);

    for (int swaps = 0; swaps < SWAPS_MAX && lease.state != LEASE_NONE; swaps++) {
        union lease urged = lease;
        urged.urge = urge > lease.urge ? urge : lease.urge;
        if (swap(seat, &lease, lease.state == LEASE_IDLE ? (union lease){.word = 0} : urged))
            break;
    }
    FAULT_POINT(lease_urged);
}

void lease_seize(struct seat *seat)
{
    union lease seized = {.state = LEASE_SEIZED, .urge = LEASE_AT_ONCE};
    atomic_store(&seat->lease, seized.word);

    // It says that it is back by returning the lease, which it cannot do asleep.
    bell_ring(&seat->bell);
}
