#include "shm/bell.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fault.h"

uint32_t bell_announce(struct bell *bell)
{
    uint32_t ticket = atomic_fetch_or(&bell->word, 1) | 1;
    FAULT_POINT(bell_announced);
    return ticket;
}

void bell_retract(struct bell *bell, uint32_t ticket)
{
    atomic_compare_exchange_strong(&bell->word, &ticket, ticket + 1);
}

void bell_sleep(struct bell *bell, uint32_t ticket, int64_t timeout_ns)
{
    struct timespec timeout = clock_timespec(timeout_ns);
    syscall(SYS_futex, &bell->word, FUTEX_WAIT, ticket, timeout_ns == NEVER_NS ? NULL : &timeout);
}

bool bell_ring(struct bell *bell)
{
    if (atomic_load(&bell->word) % 2 == 0)
        return false;

    // Two wakers at once leave the word odd, which costs the next one a needless call and no more.
    syscall(SYS_futex, &bell->word, FUTEX_WAKE_OP, INT_MAX, 0, &bell->word,
            FUTEX_OP(FUTEX_OP_ADD, 1, FUTEX_OP_CMP_EQ, 0));
    return true;
}
