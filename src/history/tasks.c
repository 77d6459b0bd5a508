// weir tasks --history: every task in the journal, and then the pool's others.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/task_json.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/tables.h"
#include "history/commands.h"
#include "history/source.h"
#include "journal/database.h"
#include "shm/task.h"

// No snapshot is held while the output waits for its reader, since the journal's log could not be
// reused meanwhile.
enum { READ_AT_ONCE_MAX = 1000 };

struct listing {
    bool is_json;
    bool has_pool;
    json_t *running; // the pool's own rows, by id, which say what each has used so far
    struct task_columns columns;
    size_t count;
};

// The last task's.
static int64_t row_id;
static struct queue_row queue;
static struct runtime_env runtime_env;

static void describe_work(weir_task id, char work[MESSAGE_SIZE])
{
    text_copy(work, MESSAGE_SIZE, queue.terms.function);
    char **arguments = queue.terms.is_command ? rows_read_arguments(id) : NULL;
    if (!arguments)
        return;

    size_t length = strlen(text_join(work, MESSAGE_SIZE, runtime_env.program));
    if (arguments[0] && length + 2 < MESSAGE_SIZE) {
        work[length++] = ' ';
        text_join(work + length, MESSAGE_SIZE - length, (const char *const *)arguments);
    }
    free(arguments);
}

static json_t *describe(const struct listing *listing, const struct task_row *task)
{
    char id[32];
    snprintf(id, sizeof id, "%" PRIu64, task->id);
    if (json_object_get(listing->running, id) && task->progress.state.phase == TASK_RUNNING)
        return json_incref(json_object_get(listing->running, id));

    if (task->queue != row_id) {
        runtime_env_free(&runtime_env);
        row_id = rows_read_queue(task->queue, &queue, &runtime_env) ? task->queue : 0;
    }
    if (!row_id)
        return NULL;

    char work[MESSAGE_SIZE];
    describe_work(task->id, work);

    static const struct attempt none;
    const struct progress *progress = &task->progress;
    bool is_finished = progress->state.phase == TASK_FINISHED;
    bool is_interrupted = !listing->has_pool && !is_finished && progress->state.phase != TASK_HELD;
    return json_of_task(&(struct listed_task){
        .id = task->id,
        .state = is_interrupted ? "interrupted" : task_state_name(progress->state),
        .class_name = queue.class_name,
        .work = work,
        .name = task->name,
        .priority = is_finished ? NULL : &progress->priority,
        .code = is_finished ? &progress->code : NULL,
        .attempt = progress->state.retries + 1,
        .is_detached = true,
        .submitted_ns = task->submitted_ns,
        .latest = progress->state.phase == TASK_HELD ? &none : &progress->latest,
    });
}

static void print_tasks(struct listing *listing, const json_t *tasks)
{
    size_t index;
    const json_t *task;
    json_array_foreach(tasks, index, task) {
        if (listing->is_json) {
            fputs(listing->count++ ? ",\n  " : "\n  ", stdout);
            json_dumpf(task, stdout, JSON_REAL_PRECISION(14));
        } else {
            table_print_task(listing->columns, task);
        }
    }
}

static void print_journal(struct listing *listing)
{
    for (weir_task last = 0, before = -1; last != before && !ferror(stdout);) {
        json_t *tasks = json_array();
        before = last;
        row_id = 0;
        FOR_EACH_ROW(row, "SELECT id FROM tasks WHERE id > ? ORDER BY id LIMIT ?", INTEGER(before),
                     INTEGER(READ_AT_ONCE_MAX)) {
            struct task_row task;
            last = sqlite3_column_int64(row, 0);
            if (rows_read_task(last, &task))
                json_array_append_new(tasks, describe(listing, &task));
        }

        source_check();
        print_tasks(listing, tasks);
        json_decref(tasks);
    }
    runtime_env_free(&runtime_env);
}

static json_t *list_others(weir_pool *pool, json_t *running)
{
    json_t *tasks = pool ? cli_report(pool, "tasks") : NULL;
    json_t *others = json_array();

    size_t index;
    json_t *task;
    json_array_foreach(tasks, index, task) {
        if (!task_is_number(cli_task_id(json_string_at(task, "id"))))
            json_array_append(others, task);
        else if (json_number_at(task, "started_at") && !json_number_at(task, "ended_at"))
            json_object_set(running, json_string_at(task, "id"), task);
    }
    json_decref(tasks);
    return others;
}

static void widen_for_journal(struct task_columns *columns)
{
    int64_t class_width = RUN("SELECT max(length(CAST(class AS BLOB))) FROM queues");
    columns->class_width = (int)MAX(columns->class_width, MIN(class_width, TABLE_NAME_WIDTH_MAX));
    columns->id_width = MAX(columns->id_width, snprintf(NULL, 0, "%" PRIu64, rows_last_id()));
    source_check();
}

int history_tasks(int argc, char **argv)
{
    static const struct option options[] = {
        {"json", no_argument, NULL, 'j'}, {"history", no_argument, NULL, 'y'}, {0}};

    struct listing listing = {0};
    for (int letter; (letter = cli_next_option(argc, argv, options)) != -1;)
        listing.is_json |= letter == 'j';

    const struct source *source = source_open();
    listing.running = json_object();
    json_t *others = list_others(source->pool, listing.running);
    listing.has_pool = source->pool != NULL;
    listing.columns = table_fit_tasks(others);
    if (source->has_journal)
        widen_for_journal(&listing.columns);
    else if (!source->pool)
        cli_warn("there is no journal in %s; see WEIR_STATE_DIR", source->folder);

    if (listing.is_json)
        fputs("[", stdout);
    else
        table_print_task_heading(listing.columns);
    if (source->has_journal)
        print_journal(&listing);
    print_tasks(&listing, others);
    if (listing.is_json)
        puts(listing.count ? "\n]" : "]");

    json_decref(others);
    json_decref(listing.running);
    return EXIT_SUCCESS;
}
