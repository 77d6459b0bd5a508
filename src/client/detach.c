#include "client/detach.h"

#include "base/error.h"
#include "client/draft.h"
#include "client/journal.h"
#include "shm/journal_slot.h"

// Of the inputs in one request, which are in memory twice until it is answered.
#define DRAFTED_SIZE_MAX (4 * MIB)

// Makes at least one draft, and links them. Only the first waits for room, since the others hold
// it.
static int draft_some(weir_queue *queue, const struct iovec *inputs, size_t count,
                      weir_task_options options, weir_task *drafts)
{
    const struct segment *segment = &queue->pool->connection.segment;
    size_t made = 0;
    int error = 0;
    for (uint64_t size = 0; made < MIN(count, DETACHED_AT_ONCE_MAX) && size < DRAFTED_SIZE_MAX &&
                            !(error = draft_copy(queue, &inputs[made], &options, &drafts[made]));
         made++) {
        task_annex(segment, drafts[made])->detaching = (struct detaching){0};
        if (made > 0)
            task_annex(segment, drafts[made - 1])->detaching.next = drafts[made];

        size += inputs[made].iov_len + task_at(segment, drafts[made])->preamble_size;
        options.nonblocking = true;
    }
    return made > 0 ? (int)made : error;
}

// Returns how many the scheduler has accepted, and leaves their public ids in `tasks`.
static int detach_some(weir_queue *queue, const struct iovec *inputs, size_t count,
                       const weir_task_options *options, weir_task *tasks)
{
    weir_pool *pool = queue->pool;
    int made = draft_some(queue, inputs, count, *options, tasks);
    if (made < 0)
        return made;

    uint64_t accepted = 0;
    struct request request = {.kind = REQUEST_DETACH, .subject = tasks[0]};
    int error = connection_ask(&pool->connection, &request, NULL, &accepted, NULL);
    for (int i = 0; i < made; i++) {
        weir_task draft = tasks[i];
        tasks[i] = task_annex(&pool->connection.segment, draft)->detaching.public_id;
        task_table_release(&pool->table, draft);
    }
    return error ?: (int)accepted;
}

// The tasks of one request are saved together or not at all, so the first tells for the rest.
static int await_saving(weir_pool *pool, weir_task first, uint64_t refusals)
{
    const struct segment *segment = &pool->connection.segment;
    int error = journal_await(pool);
    if (error || segment->shared->journal_slot.refusals == refusals)
        return error;

    char cause[MESSAGE_SIZE];
    journal_slot_read_error(segment, cause);
    error = journal_find(pool, first, &(weir_task){0});
    return error == WEIR_ESTALE ? error_set(WEIR_ESYSTEM, "%s", cause) : error;
}

int detach_batch(weir_queue *queue, const struct iovec *inputs, size_t count,
                 const weir_task_options *options, weir_task *tasks)
{
    weir_pool *pool = queue->pool;
    size_t accepted = 0;
    while (accepted < count) {
        uint64_t refusals = pool->connection.segment.shared->journal_slot.refusals;
        int result = pool_lock(pool);
        if (!result) {
            result =
                detach_some(queue, inputs + accepted, count - accepted, options, tasks + accepted);
            pool_unlock(pool);
        }

        int error = result < 0 ? result : await_saving(pool, tasks[accepted], refusals);
        if (error) {
            tasks[accepted] = 0;
            return accepted > 0 ? (int)accepted : error;
        }
        accepted += result;
    }
    return (int)accepted;
}
