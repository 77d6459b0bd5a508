// The two handles that users hold. Each part of them belongs to the module that is named beside it.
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

// pool.c. With `of_cluster` the gateway answers, if there is one.
int pool_ask_for_file(weir_pool *pool, struct request *request, bool of_cluster, char **text);

// queue_options.c
int queue_ask_to_open(weir_pool *pool, const weir_queue_options *options, uint64_t *id);

// queue.c: makes the handle for a queue that the scheduler has opened.
int queue_adopt(weir_pool *pool, queue_id id, weir_queue **queue);

// queue.c, with the lock held. A task keeps its queue open until it is freed.
weir_task queue_add_task(weir_queue *queue, bool nonblocking);
void queue_note_freed(struct task_table *table, queue_id queue);
int queue_at_priority(weir_queue *queue, int priority, weir_queue **result);
void queue_free_all(weir_pool *pool);
void queue_reclaim_all(weir_pool *pool); // frees the chunks that their lanes are done with

// inbox.c
void inbox_open(struct inbox *inbox, const struct cell_allocator *allocator);
void inbox_close(struct inbox *inbox);

// With the lock held. The second lets it go, waits a little if results are coming in a stream, and
// returns what is left of the time-out.
void inbox_hand_out(weir_pool *pool, weir_task id, union task_state state, weir_result *result);
RARE int64_t inbox_let_gather(weir_pool *pool, int64_t timeout_ns);

// wait.c
int task_await(weir_pool *pool, weir_task id, int64_t timeout_ns); // until it finishes or is freed

// detached.c
int detached_check(const struct segment *segment, weir_task id);
RARE int detached_wait(weir_pool *pool, weir_task id, int64_t timeout_ns, weir_result *result);
RARE int detached_release(weir_pool *pool, weir_task id); // with the lock held
void detached_release_all(weir_pool *pool);
