// A worker process's hold on its pool.
#pragma once

#include "shm/identity.h"
#include "shm/patience.h"
#include "shm/ring.h"
#include "shm/wire.h"
#include "workers/rota.h"

struct worker {
    struct segment segment;
    struct link link;
    worker_id id;
    struct seat *seat;
    const struct worker_entry *entry;
    unsigned fork_depth;
    bool has_ring;
    struct ring ring;

    // shift.c keeps these between shifts.
    struct patience patience;
    struct rota rota;

    // call.c. Task code never gets a pointer into a page of cells: small payloads pass through
    // here.
    _Alignas(4096) unsigned char input[TASK_INLINE_SIZE];
    _Alignas(2048) unsigned char output[TASK_INLINE_SIZE];
};

int worker_attach(struct worker *worker);

// Chooses between io_uring and plain futexes, by what this process is allowed.
void worker_open_ring(struct worker *worker);

// Sleeps on the worker's bell, unless `ready` is true once the sleep has been announced.
void worker_sleep(struct worker *worker, bool (*ready)(void *context), void *context);

// Asks the scheduler to look at this worker's seat.
void worker_call_scheduler(const struct worker *worker);

// Fetches a queue's identity and its streams, or with queue 0 the worker's own identity.
int worker_describe(struct worker *worker, queue_id queue, struct identity *identity,
                    struct fds *streams);
