// weir clean: forgets finished tasks, first in the journal and then in the pool's memory.
#include <inttypes.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/file.h"
#include "cli/cli.h"
#include "client/journal.h"
#include "history/commands.h"
#include "history/source.h"
#include "journal/database.h"
#include "shm/task.h"

// The journal's writer waits for no more than this many.
enum { FORGOTTEN_AT_ONCE_MAX = 1000 };

// SQLite's lock is not fair, so the writer is given its turn.
static void end_step(const struct source *source)
{
    source_check();
    database_checkpoint_if_due();
    if (source->pool)
        cli_check(journal_await(source->pool));
}

// Leaves in the list those that it has forgotten.
static void forget_in_journal(const struct source *source, struct task_list *list)
{
    size_t kept = 0;
    for (size_t first = 0; first < list->count; first += FORGOTTEN_AT_ONCE_MAX) {
        database_begin();
        for (size_t i = first; i < MIN(first + FORGOTTEN_AT_ONCE_MAX, list->count); i++)
            if (rows_forget_task(list->ids[i], source->log_folder))
                list->ids[kept++] = list->ids[i];
        end_step(source);
    }

    list->count = kept;
    if (kept == 0)
        return;

    rows_forget_unused_queues();
    do {
        end_step(source);
    } while (database_shrink());
    source_check();
    database_checkpoint();
}

// A pool with no journal has its finished tasks only in memory.
static struct task_list select_unnumbered(weir_pool *pool, const struct selector *selector)
{
    struct task_list list = {0};
    json_t *tasks = pool ? cli_report(pool, "tasks") : NULL;

    size_t index;
    const json_t *task;
    json_array_foreach(tasks, index, task) {
        weir_task id = cli_task_id(json_string_at(task, "id"));
        if (!task_is_number(id) && !json_is_null(json_object_get(task, "code")) &&
            selector_has_id(selector, id) &&
            selector_matches(selector, json_string_at(task, "class"),
                             json_string_at(task, "state")))
            task_list_add(&list, id);
    }
    json_decref(tasks);
    return list;
}

static size_t forget_in_pool(weir_pool *pool, const struct task_list *list)
{
    if (!pool || list->count == 0)
        return 0;

    uint64_t count = 0;
    struct fds ids = {1, {file_seal("weir-ids", list->ids, list->count * sizeof *list->ids)}};
    cli_check(ids.at[0] < 0
                  ? error_system("cannot list the tasks for the pool")
                  : connection_ask(&pool->connection, &(struct request){.kind = REQUEST_FORGET},
                                   &ids, &count, NULL));
    fds_close(&ids);
    return count;
}

int history_clean(int argc, char **argv)
{
    const struct selector *selector = selector_read(argc, argv);
    const struct source *source = source_open();
    source_expect_either(source);

    struct task_list numbered = source_select(source, selector);
    struct task_list unnumbered = select_unnumbered(source->pool, selector);
    bool is_well = source_check_named(source, selector, &unnumbered);
    size_t matched = numbered.count + unnumbered.count;

    forget_in_journal(source, &numbered);
    forget_in_pool(source->pool, &numbered);
    size_t forgotten = numbered.count + forget_in_pool(source->pool, &unnumbered);
    free(numbered.ids);
    free(unnumbered.ids);

    if (matched == 0 && is_well)
        cli_warn("no finished task matches");
    if (forgotten > 0)
        cli_warn("forgot %zu task%s", forgotten, forgotten == 1 ? "" : "s");
    if (forgotten < matched)
        cli_warn("kept %zu that unfinished tasks depend on", matched - forgotten);
    return is_well ? EXIT_SUCCESS : EXIT_FAILURE;
}
