// Submitting: draft a task, publish it in the queue's lane, alert the channel. All but the entry
// points hold the pool's lock.
#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"
#include "client/detach.h"
#include "client/draft.h"
#include "client/journal.h"
#include "client/options.h"
#include "client/value.h"
#include "shm/block.h"
#include "shm/channel.h"
#include "shm/channel_lanes.h"
#include "shm/client_slot.h"
#include "shm/doorbell.h"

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
        int error = draft_make_room(pool, SIZE_CLASS_PAGE, entry->nonblocking);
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

static int submit(weir_queue *queue, const struct iovec *source, const weir_task_options *options,
                  weir_task *id)
{
    weir_pool *pool = queue->pool;
    int error = draft_copy(queue, source, options, id);
    if (!error && (error = publish(pool, *id, task_table_find(&pool->table, *id))))
        task_table_release(&pool->table, *id);
    return error;
}

static int submit_all(weir_queue *queue, const struct iovec *inputs, size_t count,
                      const weir_task_options *options, weir_task *tasks)
{
    int error = pool_lock(queue->pool);
    if (error)
        return error;

    size_t accepted = 0;
    while (accepted < count &&
           !(error = submit(queue, &inputs[accepted], options, &tasks[accepted])))
        accepted++;
    pool_unlock(queue->pool);

    if (error)
        tasks[accepted] = 0;
    return accepted > 0 ? (int)accepted : error;
}

// For tasks that are detached, or may depend on some that are.
RARE static int submit_with_journal(weir_queue *queue, const struct iovec *inputs, size_t count,
                                    weir_task_options options, weir_task *tasks)
{
    weir_task *after;
    int result = journal_find_dependencies(queue->pool, &options, &after);
    if (!result)
        result =
            (queue->detached ? detach_batch : submit_all)(queue, inputs, count, &options, tasks);
    else if (count > 0)
        tasks[0] = 0;
    free(after);
    return result;
}

BUSY_PATH int weir_submit_batch(weir_queue *queue, const struct iovec *inputs, size_t count,
                                const weir_task_options *given, weir_task *tasks)
{
    weir_task_options options;
    int error = options_read(&options, sizeof options, given, "weir_task_options");
    if (error)
        return error;

    count = MIN(count, INT_MAX);
    return queue->detached || options.after_count > 0
               ? submit_with_journal(queue, inputs, count, options, tasks)
               : submit_all(queue, inputs, count, &options, tasks);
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
    weir_task *after = NULL;
    error = error ?: journal_find_dependencies(queue->pool, &options, &after);
    error = error ?: pool_lock(queue->pool);
    if (!error) {
        error = draft_begin(queue, size, &options, true, task, input);
        pool_unlock(queue->pool);
    }
    free(after);
    return error;
}

static int commit(weir_pool *pool, weir_task id, size_t size)
{
    struct task_entry *entry = task_table_find(&pool->table, id);
    if (!entry)
        return task_error_stale(id);
    if (!entry->is_draft)
        return error_set(WEIR_EINVAL, "the task has been submitted already");
    if (entry->queue && pool->queues[entry->queue]->is_closed)
        return error_set(WEIR_EINVAL, "the task's queue has been closed");

    struct task *task = task_at(&pool->connection.segment, id);
    size_t reserved_size = entry->queue ? task->input_size : task->output_size;
    if (size > reserved_size)
        return error_set(WEIR_EINVAL, "%zu bytes are more than the %zu that were reserved", size,
                         reserved_size);
    if (!entry->queue) {
        value_commit(pool, entry, size);
        return 0;
    }

    task->input_size = size;
    return draft_check_accepting(pool) ?: publish(pool, id, entry);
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
