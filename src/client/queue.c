// A queue's life. It stays open in the pool until the user has closed it and its last task has been
// released. A task with a priority of its own goes to a sibling: the same queue at that priority.
#include <stdlib.h>

#include "base/error.h"
#include "client/handle.h"
#include "client/options.h"

// Past this many siblings, those with no tasks are closed.
enum { SIBLINGS_KEPT = 32 };

static int ask_about(const weir_queue *queue, enum request_kind kind, int number, uint64_t *value)
{
    struct request request = {.kind = kind, .subject = queue->id, .number = number};
    return connection_ask(&queue->pool->connection, &request, NULL, value, NULL);
}

static int enter_queue(weir_pool *pool, queue_id id, weir_queue **result)
{
    weir_queue *queue = malloc(sizeof *queue);
    if (!queue) {
        ask_about(&(weir_queue){.pool = pool, .id = id}, REQUEST_CLOSE_QUEUE, 0, NULL);
        return error_system("cannot allocate a queue");
    }

    const struct control *control = pool->connection.segment.control;
    const struct queue_entry *entry = &control->queues.at[id];
    *queue = (weir_queue){
        .pool = pool,
        .id = id,
        .channel = entry->channel,
        .priority = control->channels.at[entry->channel].key.priority,
        .is_actor = channel_actor(&control->channels.at[entry->channel].key) != 0,
        .is_command = entry->terms.is_command,
        .detached = entry->terms.detached,
        .references = 1,
        .writer = {.lane = id},
    };

    list_init(&queue->siblings);
    *result = pool->queues[id] = queue;
    return 0;
}

int queue_adopt(weir_pool *pool, queue_id id, weir_queue **queue)
{
    int error = pool_lock(pool);
    if (error)
        return error;

    error = enter_queue(pool, id, queue);
    pool_unlock(pool);
    return error;
}

int weir_queue_open(weir_pool *pool, const weir_queue_options *given, weir_queue **queue)
{
    *queue = NULL;

    weir_queue_options options;
    uint64_t id = 0;
    int error = options_read(&options, sizeof options, given, "weir_queue_options");
    error = error ?: queue_ask_to_open(pool, &options, &id);
    return error ?: queue_adopt(pool, id, queue);
}

static void drop_reference(weir_queue *queue)
{
    weir_pool *pool = queue->pool;
    if (--queue->references == 1)
        lane_reclaim(&queue->writer, &pool->table.allocator);
    if (queue->references > 0)
        return;

    // The chunks go only after the scheduler has taken the lane away from the workers.
    if (ask_about(queue, REQUEST_CLOSE_QUEUE, 0, NULL) == 0)
        lane_abandon(&queue->writer, &pool->table.allocator);

    pool->queues[queue->id] = NULL;
    free(queue);
}

static void let_go(weir_queue *queue)
{
    queue->is_closed = true;
    list_remove(&queue->in_siblings);
    if (queue->references > 1)
        ask_about(queue, REQUEST_FINISH_QUEUE, 0, NULL);
    drop_reference(queue);
}

static void let_siblings_go(weir_queue *queue, bool even_busy)
{
    FOR_EACH_SAFELY(weir_queue, sibling, &queue->siblings, in_siblings)
        if (even_busy || sibling->references == 1)
            let_go(sibling);
}

void weir_queue_close(weir_queue *queue)
{
    weir_pool *pool = queue ? queue->pool : NULL;
    if (!pool || pool_lock(pool))
        return;

    let_siblings_go(queue, true);
    let_go(queue);
    pool_unlock(pool);
}

int queue_at_priority(weir_queue *queue, int priority, weir_queue **result)
{
    *result = queue;
    if (priority == 0 || priority == queue->priority)
        return 0;
    if (queue->is_actor)
        return error_set(WEIR_EINVAL, "an actor's tasks run in order, so they have no .priority");

    int count = 0;
    FOR_EACH(weir_queue, sibling, &queue->siblings, in_siblings) {
        *result = sibling;
        if (sibling->priority == priority)
            return 0;
        count++;
    }
    if (count >= SIBLINGS_KEPT)
        let_siblings_go(queue, false);

    uint64_t id;
    int error =
        ask_about(queue, REQUEST_COPY_QUEUE, priority, &id) ?: enter_queue(queue->pool, id, result);
    if (!error)
        list_append(&queue->siblings, &(*result)->in_siblings);
    return error;
}

weir_task queue_add_task(weir_queue *queue, bool nonblocking)
{
    weir_task id = task_table_add(&queue->pool->table, queue->id, nonblocking);
    queue->references += id != 0;
    return id;
}

void queue_note_freed(struct task_table *table, queue_id queue)
{
    drop_reference(LIST_OWNER(table, weir_pool, table)->queues[queue]);
}

void queue_reclaim_all(weir_pool *pool)
{
    for (size_t id = 0; id < pool->connection.segment.control->queues.end; id++)
        if (pool->queues[id])
            lane_reclaim(&pool->queues[id]->writer, &pool->table.allocator);
}
