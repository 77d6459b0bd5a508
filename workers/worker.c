#include "workers/worker.h"

#include <fcntl.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/fault.h"
#include "base/file.h"
#include "base/process.h"
#include "shm/bell.h"
#include "shm/doorbell.h"
#include "shm/seat.h"

int worker_attach(struct worker *worker)
{
    if (!getenv(WORKER_VARIABLE) || fcntl(WORKER_SOCKET_FD, F_SETFD, FD_CLOEXEC) < 0)
        return error_set(WEIR_EINVAL, "this process was not started by a pool as a worker");

    // What a task starts is not a worker.
    unsetenv(WORKER_VARIABLE);

    worker->link = (struct link){.socket = WORKER_SOCKET_FD};
    int id = link_greet(&worker->link, NULL, &worker->segment);
    if (id < 0)
        return id;

    worker->id = id;
    worker->seat = &worker->segment.board->seats[id];
    worker->entry = &worker->segment.books->workers.at[id];
    worker->fork_depth = process_fork_depth();
    FAULT_POINT(worker_attached);
    return 0;
}

void worker_sleep(struct worker *worker, bool (*ready)(void *context), void *context)
{
    struct bell *bell = &worker->seat->bell;
    uint32_t ticket = bell_announce(bell);

    if (!ready(context)) {
        worker->has_ring = worker->has_ring && ring_sleep(&worker->ring, bell, ticket);
        if (!worker->has_ring)
            bell_sleep(bell, ticket, NEVER_NS);
    }
    bell_retract(bell, ticket);
}

void worker_open_ring(struct worker *worker)
{
    worker->has_ring =
        worker->segment.books->io_uring && ring_open(&worker->ring, 1, RING_OP_FUTEX_WAIT);
    seat_set_wakeups(worker->seat, worker->has_ring);
}

void worker_call_scheduler(const struct worker *worker)
{
    doorbell_call(&worker->segment, &worker->segment.board->calling_workers, worker->id);
}

int worker_describe(struct worker *worker, queue_id queue, struct identity *identity,
                    struct fds *streams)
{
    struct request request = {.kind = REQUEST_DESCRIBE, .subject = queue};
    int error = link_ask(&worker->link, &request, NULL, NULL, streams);
    if (error)
        return error;

    // The identity comes last.
    int *fd = &streams->at[--streams->count];
    error = identity_load(*fd, identity);
    file_close(fd);
    if (error)
        fds_close(streams);
    return error;
}
