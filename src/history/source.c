#include "history/source.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/cli.h"
#include "client/journal.h"
#include "journal/database.h"
#include "journal/location.h"

static int find_folder(struct source *source)
{
    const struct control *control = source->pool ? source->pool->connection.segment.control : NULL;
    if (control && control->journal.is_on) {
        text_copy(source->folder, sizeof source->folder, control->journal.folder);
        return journal_await(source->pool);
    }

    struct folder folder;
    return folder_locate(&folder, NULL) ?: location_find(&folder, "", source->folder);
}

const struct source *source_open(void)
{
    static struct source source;
    source.pool = cli_connect_if_running();
    text_copy(source.absence, sizeof source.absence, source.pool ? "" : error_detail());

    cli_check(find_folder(&source));
    if (location_look(source.folder) == JOURNAL_FORBIDDEN)
        cli_warn("cannot look for a journal in %s: %s", source.folder, strerror(EACCES));
    source.has_journal = location_has_journal(source.folder) &&
                         path_format(source.log_folder, "%s/" LOCATION_LOGS, source.folder);
    if (source.has_journal)
        cli_check(database_open(source.folder, false));
    rows_read_clocks();
    return &source;
}

void source_expect_either(const struct source *source)
{
    if (!source->pool && !source->has_journal)
        cli_check(error_set(WEIR_ENOPOOL, "%s (nor is there a journal in %s; see WEIR_STATE_DIR)",
                            source->absence, source->folder));
}

void source_check(void)
{
    cli_check(database_end());
}

bool source_read_task(const struct source *source, weir_task id, struct task_row *task)
{
    bool is_found = source->has_journal && rows_read_task(id, task);
    source_check();
    if (!is_found)
        cli_warn("task %" PRIu64 " has expired, or is unknown here", id);
    return is_found;
}

void task_list_add(struct task_list *list, weir_task id)
{
    if (list->count == list->capacity) {
        list->capacity = MAX(2 * list->capacity, 256);
        list->ids = cli_must_have(reallocarray(list->ids, list->capacity, sizeof *list->ids));
    }
    list->ids[list->count++] = id;
}

struct task_list source_select(const struct source *source, const struct selector *selector)
{
    struct task_list list = {0};
    for (size_t i = 0; source->has_journal && i < selector->range_count; i++)
        FOR_EACH_ROW(
            row,
            "SELECT tasks.id, class, state FROM tasks CROSS JOIN queues ON queues.id = queue "
            "WHERE tasks.id BETWEEN ? AND ? AND +ended_ns NOT NULL ORDER BY tasks.id",
            INTEGER(selector->ranges[i].first), INTEGER(selector->ranges[i].last))
            if (selector_matches(selector, column_text(row, 1), column_text(row, 2)))
                task_list_add(&list, sqlite3_column_int64(row, 0));
    source_check();
    return list;
}

static bool list_has(const struct task_list *list, weir_task id)
{
    for (size_t i = 0; list && i < list->count; i++)
        if (list->ids[i] == id)
            return true;
    return false;
}

bool source_check_named(const struct source *source, const struct selector *selector,
                        const struct task_list *known)
{
    bool are_finished = true;
    for (size_t i = 0; i < selector->named_count; i++) {
        struct task_row task;
        weir_task id = selector->named[i];
        if (list_has(known, id))
            continue;

        bool is_found = source_read_task(source, id, &task);
        if (is_found && task.progress.state.phase != TASK_FINISHED)
            cli_warn("task %" PRIu64 " has not finished", id);
        are_finished &= is_found && task.progress.state.phase == TASK_FINISHED;
    }
    return are_finished;
}
