// weir wait, logs and why, with no pool running.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"
#include "cli/cli.h"
#include "history/commands.h"
#include "history/source.h"

static const struct source *source;

static int for_each_id(int argc, char **argv, bool (*act)(const struct task_row *task))
{
    cli_next_option(argc, argv, NULL);
    source = source_open();
    source_expect_either(source);

    bool is_well = true;
    for (int i = optind; i < argc; i++) {
        struct task_row task;
        is_well &= source_read_task(source, cli_task_id(argv[i]), &task) && act(&task);
    }
    return is_well ? EXIT_SUCCESS : EXIT_FAILURE;
}

static bool check_result(const struct task_row *task)
{
    const struct progress *progress = &task->progress;
    char subject[32];
    snprintf(subject, sizeof subject, "task %" PRIu64, task->id);
    if (progress->state.phase != TASK_FINISHED) {
        cli_warn("%s has not finished, and %s", subject, source->absence);
        return false;
    }

    weir_result result = {
        .status = progress->state.status,
        .code = progress->code,
        .has_cause = *progress->message != '\0',
        .message = *progress->message ? progress->message : status_name(progress->state.status),
    };
    if (result.status != WEIR_DONE)
        cli_warn_of_failure(subject, &result);
    return result.status == WEIR_DONE;
}

int history_wait(int argc, char **argv)
{
    return for_each_id(argc, argv, check_result);
}

static bool print_log(const struct task_row *task)
{
    cli_check(task_log_copy(source->log_folder, task->id, &task->progress.log, STDOUT_FILENO));
    return true;
}

int history_logs(int argc, char **argv)
{
    return for_each_id(argc, argv, print_log);
}

static bool print_why(const struct task_row *task)
{
    const struct progress *progress = &task->progress;
    bool is_finished = progress->state.phase == TASK_FINISHED;
    char clause[2 * MESSAGE_SIZE];
    if (is_finished)
        status_explain(clause, sizeof clause, progress->state.status, progress->message);
    else
        snprintf(clause, sizeof clause, "%s%s",
                 progress->state.status ? "it was being cancelled when the pool ended; "
                 : progress->state.phase == TASK_HELD ? ""
                                                      : "it was running when the pool ended; ",
                 source->absence);

    char escaped[4 * sizeof clause];
    printf("%s: %s%s\n", is_finished ? "finished" : "waiting",
           text_escape(escaped, sizeof escaped, clause, strlen(clause)),
           task_log_describe_loss(&progress->log).text);
    return true;
}

int history_why(int argc, char **argv)
{
    return for_each_id(argc, argv, print_why);
}
