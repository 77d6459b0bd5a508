#include "journal/writer/queues.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "journal/database.h"
#include "journal/rows.h"
#include "journal/writer/pool.h"
#include "shm/accounting.h"
#include "shm/env_delta.h"
#include "shm/preamble.h"

// Tasks come in runs, from a few shells or programs. One that is not among these costs a second
// row.
enum { ROWS_KEPT = 16 };

static struct kept_row {
    int64_t id; // 0 if there is none
    struct queue_row queue;
    char *bytes; // of its runtime environment
    size_t size;
} kept[ROWS_KEPT];

// The last task's queue in the pool.
static struct {
    uint64_t serial;
    struct queue_row queue;
    struct runtime_env runtime_env;
    int64_t id; // of the row for its tasks that have no delta; or 0
} last;

void queues_forget(void)
{
    for (size_t i = 0; i < ROWS_KEPT; i++)
        kept[i].id = 0;
    last.id = 0;
}

static void describe(const struct queue_entry *entry, struct queue_row *queue)
{
    const struct channel_key *key = &control->channels.at[entry->channel].key;
    memset(queue, 0, sizeof *queue);
    queue->terms = entry->terms;
    queue->placement = key->placement;
    queue->depth = key->as.work.depth;
    queue->preemptible = key->preemptible;
    queue->fail_if_infeasible = key->as.work.fail_if_infeasible;
    queue->pin = key->as.work.pin;
    text_copy(queue->class_name, sizeof queue->class_name, control->classes.at[key->class].name);
    accounting_write_needs(control, &key->needs, queue->needs);
}

static int read_queue(queue_id queue)
{
    const struct queue_entry *entry = &control->queues.at[queue];
    if (last.serial == entry->serial)
        return 0;

    struct fds fds;
    last.serial = last.id = 0;
    runtime_env_free(&last.runtime_env);
    int error = pool_ask(&(struct request){.kind = REQUEST_DESCRIBE, .subject = queue}, NULL, &fds);
    if (error)
        return error;

    error = runtime_env_load(fds.at[fds.count - 1], &last.runtime_env);
    fds_close(&fds);
    describe(entry, &last.queue);
    last.serial = error ? 0 : entry->serial;
    return error;
}

static int64_t find_or_add(const struct queue_row *queue, const struct runtime_env *runtime_env)
{
    for (const struct kept_row *row = kept; row < kept + ROWS_KEPT; row++)
        if (row->id && row->size == runtime_env->size &&
            memcmp(&row->queue, queue, sizeof *queue) == 0 &&
            memcmp(row->bytes, runtime_env->bytes, row->size) == 0)
            return row->id;

    static size_t turn;
    struct kept_row *row = &kept[turn++ % ROWS_KEPT];
    row->id = rows_add_queue(queue, runtime_env);
    row->queue = *queue;
    row->size = runtime_env->size;
    row->bytes = memcpy(must_have(realloc(row->bytes, row->size)), runtime_env->bytes, row->size);
    return row->id;
}

int64_t queues_row_of(weir_task id, const unsigned char *preamble, size_t preamble_size)
{
    size_t delta_size;
    const unsigned char *delta = preamble_delta(preamble, preamble_size, &delta_size);
    struct runtime_env own = {0};
    int error = read_queue(task_at(segment, id)->queue % QUEUES_MAX);
    if (!error && delta)
        error = env_delta_apply(&last.runtime_env, delta, delta_size, &own);
    if (error) {
        database_note_error(error);
        return 0;
    }
    if (!delta)
        return last.id = last.id ?: find_or_add(&last.queue, &last.runtime_env);

    int64_t row = find_or_add(&last.queue, &own);
    runtime_env_free(&own);
    return row;
}
