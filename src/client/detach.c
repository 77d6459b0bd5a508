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
                       const weir_task_options *options, weir_task follows, weir_task *tasks)
{
    weir_pool *pool = queue->pool;
    int made = draft_some(queue, inputs, count, *options, tasks);
    if (made < 0)
        return made;

    uint64_t accepted = 0;
    struct request request = {
        .kind = REQUEST_DETACH, .subject = tasks[0], .number = (int64_t)follows};
    int error = connection_ask(&pool->connection, &request, NULL, &accepted, NULL);
    for (int i = 0; i < made; i++) {
        weir_task draft = tasks[i];
        tasks[i] = task_annex(&pool->connection.segment, draft)->detaching.public_id;
        task_table_release(&pool->table, draft);
    }
    return error ?: (int)accepted;
}

// Returns how many of them the journal has: a refusal takes in all the later ones of a batch. If
// that is not all, the error is the cause.
static size_t count_saved(weir_pool *pool, const weir_task *tasks, size_t count, int *error)
{
    char cause[MESSAGE_SIZE];
    int refusal = journal_slot_read_error(&pool->connection.segment, cause);

    size_t saved = 0;
    for (size_t end = count; saved < end;) {
        size_t middle = saved + (end - saved) / 2;
        int result = journal_find(pool, tasks[middle], &(weir_task){0});
        if (result == 0)
            saved = middle + 1;
        else
            end = middle;
        if (result)
            *error = result == WEIR_ESTALE ? error_set(refusal, "%s", cause) : result;
    }
    return saved;
}

// The writer saves one request's tasks while the scheduler copies those of the next.
int detach_batch(weir_queue *queue, const struct iovec *inputs, size_t count,
                 const weir_task_options *options, weir_task *tasks)
{
    weir_pool *pool = queue->pool;
    const struct journal_slot *slot = &pool->connection.segment.shared->journal_slot;
    uint64_t refusals = slot->refusals;
    size_t accepted = 0;
    int error = 0;
    while (accepted < count && !error && !(error = pool_lock(pool))) {
        int result = detach_some(queue, inputs + accepted, count - accepted, options,
                                 accepted > 0 ? tasks[accepted - 1] : 0, tasks + accepted);
        pool_unlock(pool);
        error = MIN(result, 0);
        accepted += MAX(result, 0);
    }

    int ending = accepted > 0 ? journal_await(pool) : 0;
    if (ending) {
        error = ending;
        accepted = 0;
    } else if (slot->refusals != refusals) {
        accepted = count_saved(pool, tasks, accepted, &error);
    }

    if (accepted < count)
        tasks[accepted] = 0;
    return accepted > 0 ? (int)accepted : error;
}
