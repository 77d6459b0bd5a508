// The two handles that users hold, and their lock. Each part of them belongs to the module that is
// named beside it.
#pragma once

#include <sys/single_threaded.h>

#include "client/batching.h"
#include "client/connection.h"
#include "client/task_table.h"
#include "shm/completions.h"
#include "shm/lane.h"

// inbox.c
struct inbox {
    struct completion_reader reader;
    struct batching batching;
    atomic_bool holds_completions;
    atomic_bool is_polled;
    int event_fd;
    int epoll_fd;
};

struct weir_pool {
    struct connection connection;
    bool is_private;  // launch.c
    bool is_gateways; // it alerts channels itself, and may submit to a pool that is draining

    pthread_mutex_t find_lock; // journal.c

    pthread_mutex_t lock; // over all that follows, and the queues
    bool is_locked;
    struct task_table table;
    struct inbox inbox;
    struct tracer *tracer;          // trace.c
    void *copies;                   // detached.c: a tsearch() tree
    weir_queue *queues[QUEUES_MAX]; // queue.c
};

// queue.c
struct weir_queue {
    weir_pool *pool;
    queue_id id;
    channel_id channel;
    int priority;
    bool is_actor;
    bool is_command;
    bool detached;
    bool is_closed;
    size_t references; // the user's, and one for each task in the task table
    struct lane_writer writer;

    void *siblings; // a tsearch() tree, by priority
    size_t sibling_count;
    struct list idle_siblings; // all that have no tasks, and some that have had more since
    weir_queue *original;      // if it is a sibling, and has not been closed
    struct list in_idle_siblings;
};

// A program with one thread cannot start another while it is in here, and so needs no lock.
static inline void pool_relock(weir_pool *pool)
{
    if (__libc_single_threaded)
        return;

    pthread_mutex_lock(&pool->lock);
    pool->is_locked = true;
}

// Takes the lock, unless the handle was inherited: the lock may then be held by no thread at all.
static inline int pool_lock(weir_pool *pool)
{
    int error = connection_check_owner(&pool->connection);
    if (!error)
        pool_relock(pool);
    return error;
}

static inline void pool_unlock(weir_pool *pool)
{
    if (!pool->is_locked)
        return;

    pool->is_locked = false;
    pthread_mutex_unlock(&pool->lock);
}
