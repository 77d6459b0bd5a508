#include "shm/ring.h"

#include <errno.h>
#include <linux/futex.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"

enum { ENTER_NO_IOWAIT = 1 << 7, FUTEX2_32_BITS = 2 };

// liburing has no way to pass ENTER_NO_IOWAIT.
static long enter(struct ring *ring, unsigned wait_count, const struct timespec *timeout)
{
    struct io_uring_sq *queue = &ring->uring.sq;
    queue->sqe_head = queue->sqe_tail;
    io_uring_smp_store_release(queue->ktail, queue->sqe_tail);

    struct io_uring_getevents_arg argument = {.ts = (uintptr_t)timeout};
    return syscall(SYS_io_uring_enter, ring->uring.ring_fd, io_uring_sq_ready(&ring->uring),
                   wait_count, IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG | ENTER_NO_IOWAIT,
                   &argument, sizeof argument);
}

static bool open_quiet(struct ring *ring, unsigned entries)
{
    unsigned flags = IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN;
    if (io_uring_queue_init(entries, &ring->uring, flags) < 0)
        return false;
    if (enter(ring, 0, NULL) == 0)
        return true;

    ring_close(ring);
    return false;
}

bool ring_open(struct ring *ring, unsigned entries, int opcode)
{
    if (strcmp(getenv("WEIR_WAKEUPS") ?: "", "futex") == 0)
        return false;

    // A ring that is to be polled must post its completions without being entered.
    ring->waits_quietly = open_quiet(ring, entries);
    if (!ring->waits_quietly && io_uring_queue_init(entries, &ring->uring, 0) < 0)
        return false;

    struct io_uring_probe *probe = io_uring_get_probe_ring(&ring->uring);
    bool supported = probe && io_uring_opcode_supported(probe, opcode);
    io_uring_free_probe(probe);

    if (!supported)
        ring_close(ring);
    return supported;
}

void ring_close(struct ring *ring)
{
    io_uring_queue_exit(&ring->uring);
}

bool ring_wait(struct ring *ring, int64_t timeout_ns)
{
    struct timespec timespec = clock_timespec(timeout_ns);
    const struct timespec *timeout = timeout_ns == NEVER_NS ? NULL : &timespec;

    if (ring->waits_quietly)
        return enter(ring, 1, timeout) >= 0 || errno == EINTR || errno == ETIME;

    // Waiting inside the ring would show an idle host as busy with I/O.
    struct pollfd completion = {.fd = ring->uring.ring_fd, .events = POLLIN};
    return io_uring_submit(&ring->uring) >= 0 &&
           (ppoll(&completion, 1, timeout, NULL) >= 0 || errno == EINTR);
}

bool ring_sleep(struct ring *ring, struct eventcount *eventcount, uint32_t ticket)
{
    struct io_uring_sqe *request = io_uring_get_sqe(&ring->uring);
    io_uring_prep_rw(RING_OP_FUTEX_WAIT, request, FUTEX2_32_BITS, (void *)&eventcount->word, 0,
                     ticket);
    request->addr3 = FUTEX_BITSET_MATCH_ANY;

    while (io_uring_cq_ready(&ring->uring) == 0)
        if (!ring_wait(ring, NEVER_NS))
            return false;

    io_uring_cq_advance(&ring->uring, 1);
    return true;
}
