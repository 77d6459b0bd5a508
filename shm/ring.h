// The little of io_uring that Weir needs, with the kernel's quirks kept in one place.
#pragma once

#include <liburing.h>

#include "shm/shared.h"

enum { RING_OP_FUTEX_WAIT = 51 }; // Linux 6.7; liburing 2.3 predates it

struct ring {
    struct io_uring uring;
    bool waits_quietly; // the kernel can wait without counting it as I/O wait
};

// False if io_uring is refused, lacks `opcode`, or is turned off by WEIR_WAKEUPS=futex.
bool ring_open(struct ring *ring, unsigned entries, int opcode);
void ring_close(struct ring *ring);

// Submits what is queued, and waits for a completion, a signal or the time-out. False if the ring
// does not work, as when a task has closed its descriptor.
bool ring_wait(struct ring *ring, int64_t timeout_ns);

// eventcount_wait(), through the ring.
bool ring_sleep(struct ring *ring, struct eventcount *eventcount, uint32_t ticket);
