#include "client/journal.h"

#include <stdlib.h>

#include "base/error.h"
#include "shm/journal_slot.h"

#define LOOK_NS (200 * MILLISECOND_NS)

enum { FINDS_MAX = 8 };

// A pool that is ending still has its writer, so only a hang-up ends the wait.
static int await_ticket(const struct connection *connection, uint64_t ticket)
{
    const struct segment *segment = &connection->segment;
    for (bool is_first = true; !journal_slot_has_served(segment, ticket); is_first = false) {
        if (!is_first && connection_has_hung_up(connection) &&
            !journal_slot_has_served(segment, ticket))
            return connection_error_ended(connection);
        journal_slot_wait(segment, ticket, LOOK_NS);
    }
    return 0;
}

int journal_await(weir_pool *pool)
{
    const struct segment *segment = &pool->connection.segment;
    return segment->control->journal.is_used
               ? await_ticket(&pool->connection, journal_slot_call(segment))
               : 0;
}

int journal_await_order(weir_pool *pool)
{
    const struct segment *segment = &pool->connection.segment;
    if (!segment->control->journal.is_used)
        return 0;

    uint64_t ticket = journal_slot_call(segment);
    int error = await_ticket(&pool->connection, ticket);
    if (error || journal_slot_has_saved(segment, ticket))
        return error;

    char cause[MESSAGE_SIZE];
    journal_slot_read_error(segment, cause);
    return error_set(WEIR_ESYSTEM, "it is done, but would not outlast the pool: %.900s", cause);
}

int journal_await_end(weir_pool *pool, weir_task id)
{
    const struct segment *segment = &pool->connection.segment;
    const struct journal_entry *entry = task_journal_entry(segment, id);
    if (!entry || journal_saved_state(entry).phase == TASK_FINISHED)
        return 0;

    journal_slot_note(segment, id);
    return journal_await(pool);
}

static int ask_for_id(weir_pool *pool, weir_task number, bool has_waited, weir_task *id)
{
    struct request request = {.kind = REQUEST_FIND_TASK, .subject = number, .number = has_waited};
    return connection_ask(&pool->connection, &request, NULL, id, NULL);
}

int journal_find(weir_pool *pool, weir_task task, weir_task *id)
{
    *id = task;
    if (!task_is_number(task))
        return 0;

    int error = connection_check_owner(&pool->connection);
    if (error || !pool->connection.segment.control->journal.is_on)
        return error ?: task_error_stale(task);

    // The writer looks for one task at a time for each handle.
    pthread_mutex_lock(&pool->find_lock);
    error = ask_for_id(pool, task, false, id);
    if (!error && !*id)
        error = journal_await(pool) ?: ask_for_id(pool, task, true, id);
    pthread_mutex_unlock(&pool->find_lock);
    return error;
}

int journal_act(weir_pool *pool, weir_task task, int (*act)(weir_pool *, weir_task id, void *),
                void *context)
{
    for (int finds = 1;; finds++) {
        weir_task id;
        int error = journal_find(pool, task, &id);
        if (error)
            return error;

        error = act(pool, id, context);
        if (error != WEIR_ESTALE || id == task)
            return error;
        if (finds == FINDS_MAX)
            return task_error_stale(task);
    }
}

int journal_find_dependencies(weir_pool *pool, weir_task_options *options, weir_task **list)
{
    // Whatever is wrong with the list is said when the task is checked.
    *list = NULL;
    if (options->after_count == 0 || !options->after || options->after_count > DEPENDENCIES_MAX ||
        !pool->connection.segment.control->journal.is_used)
        return 0;

    *list = calloc(options->after_count + 1, sizeof **list);
    if (!*list)
        return error_system("cannot record the dependencies");

    for (size_t i = 0; i < options->after_count; i++) {
        int error = journal_find(pool, options->after[i], &(*list)[i]);
        if (error)
            return error_set(error, "cannot depend on it: %s", error_detail());
    }
    options->after = *list;
    return 0;
}
