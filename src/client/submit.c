// Submitting: draft a task, fill in its input, publish it in the queue's lane, alert the channel.
// Only a shortage of memory involves the scheduler. All but the entry points hold the pool's lock.
#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "client/detached.h"
#include "client/nesting.h"
#include "client/options.h"
#include "client/queue.h"
#include "shm/block.h"
#include "shm/channel.h"
#include "shm/channel_lanes.h"
#include "shm/client_slot.h"
#include "shm/doorbell.h"
#include "shm/eventcount.h"
#include "shm/preamble.h"

// Other clients do not say when they free memory, so a blocked submitter asks again this often.
#define ROOM_RETRY_NS (10 * MILLISECOND_NS)
#define COPY_LOCKED_SIZE_MAX (16 * KIB)

struct listener {
    const struct eventcount *eventcount;
    uint32_t ticket;
};

static bool was_notified(void *context)
{
    const struct listener *listener = context;
    return atomic_load(&listener->eventcount->word) != listener->ticket;
}

// Returns 0 if it is worth trying again to take a block of this class.
RARE static int make_room(weir_pool *pool, unsigned size_class, bool nonblocking)
{
    struct connection *connection = &pool->connection;
    struct request request = {.kind = REQUEST_GROW, .number = size_class};
    queue_reclaim_all(pool);
    int error = connection_ask(connection, &request, NULL, NULL, NULL);
    if (!error_is_lack_of_room(error))
        return error;

    if (task_table_sweep(&pool->table, UINT32_MAX) > 0)
        return 0;
    if (error == WEIR_EFULL && pool->table.abandoned_count == 0)
        return WEIR_EFULL;
    if (nonblocking)
        return WEIR_EAGAIN;

    struct eventcount *eventcount =
        &connection->segment.shared->client_slots[connection->client].eventcount;
    struct listener listener = {eventcount, eventcount_prepare_wait(eventcount)};
    pool_unlock(pool);
    connection_wait(connection, &(struct waiting){eventcount, was_notified, &listener, AWAITS_TIME},
                    ROOM_RETRY_NS);
    pool_relock(pool);
    return 0;
}

static int wait_for_room(void *pool, unsigned size_class)
{
    return make_room(pool, size_class, false);
}

static int ask_for_room(void *pool, unsigned size_class)
{
    return make_room(pool, size_class, true);
}

static int take_input_block(weir_pool *pool, weir_task id, uint64_t size, bool nonblocking)
{
    const struct segment *segment = &pool->connection.segment;
    struct block_order order = {
        .client = pool->connection.client,
        .size_class = block_size_class(size),
        .use = BLOCK_FOR_INPUT,
        .holder = id,
        .intent = (_Atomic block_id *)&task_at(segment, id)->input_block,
        .grow = nonblocking ? ask_for_room : wait_for_room,
        .context = pool,
    };
    if (order.size_class == SIZE_CLASSES)
        return error_set(WEIR_ELIMIT, "an input of %s is over the limit of any pool, %s",
                         units_size(size).text, units_size(SHARED_MEMORY_MAX).text);
    return block_acquire(segment, &order);
}

static int check_accepting(const weir_pool *pool)
{
    // What a running task submits is part of the work that a draining pool must finish.
    if (pool->connection.segment.control->phase == POOL_DRAINING && !pool->is_gateways &&
        !nesting_parent(&pool->connection.segment))
        return error_set(WEIR_ECLOSED, "the pool \"%s\" is draining", pool->connection.pool_name);
    return connection_check_open(&pool->connection);
}

static int check_dependencies(const weir_queue *queue, const weir_task_options *options)
{
    if (options->after_count > DEPENDENCIES_MAX)
        return error_set(WEIR_ELIMIT, "%zu dependencies are over the limit of %d",
                         options->after_count, DEPENDENCIES_MAX);
    if (options->after_count > 0 && !options->after)
        return error_set(WEIR_EINVAL, ".after is NULL, but .after_count is not 0");

    for (size_t i = 0; i < options->after_count; i++) {
        const struct task_entry *entry = task_table_find(&queue->pool->table, options->after[i]);
        if (entry && entry->is_draft)
            return error_set(WEIR_EINVAL, "a dependency is only reserved; commit it first");
        if (entry && queue->detached)
            return error_set(WEIR_EINVAL, "a detached task can depend only on detached ones");
        if (!entry && detached_check(&queue->pool->connection.segment, options->after[i]) < 0)
            return error_set(WEIR_ESTALE, "cannot depend on it: %s", error_detail());
    }
    return 0;
}

static int check_task(const weir_queue *queue, const weir_task_options *options, size_t preamble)
{
    int error = check_dependencies(queue, options);
    if (error)
        return error;
    if (options->arguments && !queue->is_command)
        return error_set(WEIR_EINVAL, ".arguments is for a queue of commands");
    if (preamble > ARGUMENTS_SIZE_MAX)
        return error_set(WEIR_ELIMIT, "the arguments are over the limit of %s",
                         units_size(ARGUMENTS_SIZE_MAX).text);
    return check_accepting(queue->pool);
}

// The caller fills `size` bytes at `*input`, which is in a block if it is to be handed to the user.
static int draft(weir_queue *queue, size_t size, const weir_task_options *options, bool in_block,
                 weir_task *id, void **input)
{
    weir_pool *pool = queue->pool;
    size_t preamble = preamble_size(options);
    int error = check_task(queue, options, preamble);

    // The sibling is looked up each time round, since another thread may close it while we wait.
    task_table_sweep(&pool->table, 2);
    weir_queue *sibling = queue;
    while (!error && !(error = queue_at_priority(queue, options->priority, &sibling)) &&
           !(*id = queue_add_task(sibling, options->nonblocking)))
        error = make_room(pool, SIZE_CLASS_PAGE, options->nonblocking);
    if (error)
        return error;

    uint64_t total = size < UINT64_MAX - preamble ? preamble + size : UINT64_MAX;
    if (options->after_count > 0)
        error = task_table_pin(&pool->table, *id, options->after, options->after_count);
    if (!error && (in_block || total > TASK_INLINE_SIZE))
        error = take_input_block(pool, *id, total, options->nonblocking);
    if (error) {
        task_table_release(&pool->table, *id);
        return error;
    }

    struct task *task = task_at(&pool->connection.segment, *id);
    task->queue = sibling->id;
    task->tag = options->tag;
    task->preamble_size = preamble;
    task->input_size = size;

    unsigned char *bytes = task_input(&pool->connection.segment, *id, preamble, size);
    if (preamble)
        preamble_write(bytes, options);
    *input = bytes + preamble;
    return 0;
}

// The scheduler queues it when its dependencies are done.
static int hold(weir_pool *pool, weir_task id, struct task_entry *entry)
{
    const struct segment *segment = &pool->connection.segment;
    task_at(segment, id)->submitted_ns = clock_now_ns();
    task_enter(task_at(segment, id), TASK_HELD, 0);
    task_table_mark_queued(entry);
    client_slot_notify(segment, CLIENT_POOL, task_cell(id));
    return 0;
}

static int publish(weir_pool *pool, weir_task id, struct task_entry *entry)
{
    if (entry->is_dependent)
        return hold(pool, id, entry);

    weir_queue *queue = pool->queues[entry->queue];
    const struct segment *segment = &pool->connection.segment;
    while (!lane_prepare(&queue->writer, &pool->table.allocator)) {
        int error = make_room(pool, SIZE_CLASS_PAGE, entry->nonblocking);
        if (error)
            return error;
    }

    struct task *task = task_at(segment, id);
    task->submitted_ns = clock_now_ns();
    task_enter(task, TASK_QUEUED, queue->id);
    task_table_mark_queued(entry);
    lane_push(&queue->writer, segment, id);
    if (channel_lanes_is_parked(segment, queue->id))
        channel_lanes_unpark(segment, queue->channel, queue->id);

    // With no spinner, one may have just stopped spinning to take this very task.
    if (!pool->is_gateways && !channel_has_spinner(&segment->shared->channels[queue->channel]) &&
        task_state(task, id).phase == TASK_QUEUED)
        channel_alert(segment, queue->channel);
    doorbell_ring_if_dormant(segment);
    return 0;
}

// The scheduler copies the draft into the pool's own memory, as a task with another id.
RARE static int detach(weir_pool *pool, weir_task draft_id, weir_task *id)
{
    struct request request = {.kind = REQUEST_DETACH, .subject = draft_id};
    return connection_ask(&pool->connection, &request, NULL, id, NULL);
}

static int submit(weir_queue *queue, const struct iovec *source, const weir_task_options *options,
                  weir_task *result)
{
    weir_pool *pool = queue->pool;
    if (!source->iov_base && source->iov_len > 0)
        return error_set(WEIR_EINVAL, "the input is NULL, but its size is %zu", source->iov_len);

    weir_task id;
    void *input;
    int error = draft(queue, source->iov_len, options, false, &id, &input);
    if (error)
        return error;

    if (source->iov_len > COPY_LOCKED_SIZE_MAX) {
        pool_unlock(pool);
        memcpy(input, source->iov_base, source->iov_len);
        pool_relock(pool);
    } else if (source->iov_len > 0) {
        memcpy(input, source->iov_base, source->iov_len);
    }

    *result = id;
    error = queue->detached ? detach(pool, id, result)
                            : publish(pool, id, task_table_find(&pool->table, id));
    if (error || queue->detached)
        task_table_release(&pool->table, id);
    return error;
}

BUSY_PATH int weir_submit_batch(weir_queue *queue, const struct iovec *inputs, size_t count,
                                const weir_task_options *given, weir_task *tasks)
{
    weir_task_options options;
    int error = options_read(&options, sizeof options, given, "weir_task_options");
    error = error ?: pool_lock(queue->pool);
    if (error)
        return error;

    size_t accepted = 0;
    while (accepted < MIN(count, INT_MAX) &&
           !(error = submit(queue, &inputs[accepted], &options, &tasks[accepted])))
        accepted++;
    pool_unlock(queue->pool);

    if (error)
        tasks[accepted] = 0;
    return accepted > 0 ? (int)accepted : error;
}

int weir_submit_with(weir_queue *queue, const void *input, size_t size,
                     const weir_task_options *options, weir_task *task)
{
    int accepted = weir_submit_batch(queue, &(struct iovec){(void *)input, size}, 1, options, task);
    return MIN(accepted, 0);
}

BUSY_PATH int weir_submit(weir_queue *queue, const void *input, size_t size, weir_task *task)
{
    return weir_submit_with(queue, input, size, NULL, task);
}

int weir_reserve(weir_queue *queue, size_t size, const weir_task_options *given, void **input,
                 weir_task *task)
{
    if (queue->detached)
        return error_set(WEIR_EINVAL, "a detached task is copied; submit it with weir_submit()");

    weir_task_options options;
    int error = options_read(&options, sizeof options, given, "weir_task_options");
    error = error ?: pool_lock(queue->pool);
    if (error)
        return error;

    error = draft(queue, size, &options, true, task, input);
    pool_unlock(queue->pool);
    return error;
}

static int commit(weir_pool *pool, weir_task id, size_t size)
{
    struct task_entry *entry = task_table_find(&pool->table, id);
    if (!entry)
        return task_error_stale(id);
    if (!entry->is_draft)
        return error_set(WEIR_EINVAL, "the task has been submitted already");
    if (pool->queues[entry->queue]->is_closed)
        return error_set(WEIR_EINVAL, "the task's queue has been closed");

    struct task *task = task_at(&pool->connection.segment, id);
    if (size > task->input_size)
        return error_set(WEIR_EINVAL, "%zu bytes are more than the %zu that were reserved", size,
                         (size_t)task->input_size);

    task->input_size = size;
    return check_accepting(pool) ?: publish(pool, id, entry);
}

int weir_commit(weir_pool *pool, weir_task task, size_t size)
{
    int error = pool_lock(pool);
    if (error)
        return error;

    error = commit(pool, task, size);
    pool_unlock(pool);
    return error;
}
