// weir submit, which prints a task's id; and the subcommands that take ids.
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/selector.h"
#include "cli/task_options.h"

int command_submit(int argc, char **argv)
{
    struct task *task = task_read(argc, argv, false);
    if (task->gang_size)
        cli_usage_error(
            "a gang lasts as long as the command that asked for it; use `weir run --gang`");

    task->queue.detached = true;
    weir_pool *pool = cli_connect();
    weir_task id = task_submit(pool, task);
    task_warn_if_infeasible(pool, id);
    if (dprintf(STDOUT_FILENO, "%" PRIu64 "\n", id) > 0)
        return EXIT_SUCCESS;

    cli_warn("task %" PRIu64 " is submitted, but its id cannot be written: %m", id);
    return EXIT_FAILURE;
}

// The history answers for those that only ask, if there is no pool to do so.
static weir_pool *read_ids(int argc, char **argv, int min, int max, bool only_asks)
{
    cli_next_option(argc, argv, NULL);
    cli_expect(argc, min, max);
    for (int i = optind; i < argc; i++)
        cli_task_id(argv[i]);

    weir_pool *pool = only_asks ? cli_connect_if_running() : cli_connect();
    if (!pool)
        cli_become_history(argc, argv);
    return pool;
}

// A task that is unknown, or in the wrong state, does not keep `act` from the others.
static int for_each_id(weir_pool *pool, int argc, char **argv,
                       int (*act)(weir_pool *pool, weir_task id))
{
    int status = EXIT_SUCCESS;
    for (int i = optind; i < argc; i++) {
        int result = act(pool, cli_task_id(argv[i]));
        if (result == WEIR_ESTALE || result == WEIR_EAGAIN || result == WEIR_ELATE)
            cli_warn("%s", weir_error_detail());
        else
            cli_check(result);
        if (result != 0)
            status = EXIT_FAILURE;
    }
    return status;
}

static int wait_for(weir_pool *pool, weir_task id)
{
    weir_result result;
    int error = weir_wait(pool, id, WEIR_FOREVER, &result);
    if (error)
        return error;

    char subject[32];
    snprintf(subject, sizeof subject, "task %" PRIu64, id);
    if (result.status != WEIR_DONE)
        cli_warn_of_failure(subject, &result);

    weir_release(pool, id);
    return result.status != WEIR_DONE;
}

int command_wait(int argc, char **argv)
{
    return for_each_id(read_ids(argc, argv, 1, INT_MAX, true), argc, argv, wait_for);
}

int command_cancel(int argc, char **argv)
{
    return for_each_id(read_ids(argc, argv, 1, INT_MAX, false), argc, argv, weir_cancel);
}

static int for_each_id_or_all(int argc, char **argv, int (*act)(weir_pool *pool, weir_task id),
                              int (*act_on_all)(weir_pool *pool))
{
    weir_pool *pool = read_ids(argc, argv, 0, INT_MAX, false);
    if (optind == argc)
        cli_check(act_on_all(pool));
    return for_each_id(pool, argc, argv, act);
}

// An empty "$id" must not do this in silence.
static int pause_all(weir_pool *pool)
{
    int error = weir_pause_all(pool);
    if (!error)
        cli_warn("the whole pool is paused, until `weir resume`");
    return error;
}

int command_pause(int argc, char **argv)
{
    return for_each_id_or_all(argc, argv, weir_pause, pause_all);
}

int command_resume(int argc, char **argv)
{
    return for_each_id_or_all(argc, argv, weir_resume, weir_resume_all);
}

static int print_log(weir_pool *pool, weir_task id)
{
    return weir_logs(pool, id, STDOUT_FILENO);
}

int command_logs(int argc, char **argv)
{
    return for_each_id(read_ids(argc, argv, 1, 1, true), argc, argv, print_log);
}

static int print_why(weir_pool *pool, weir_task id)
{
    char *sentence;
    char escaped[4 * MESSAGE_SIZE];
    int error = weir_why(pool, id, &sentence);
    if (!error)
        puts(text_escape(escaped, sizeof escaped, sentence, strlen(sentence)));

    free(sentence);
    return error;
}

int command_why(int argc, char **argv)
{
    return for_each_id(read_ids(argc, argv, 1, 1, true), argc, argv, print_why);
}

int command_retry(int argc, char **argv)
{
    selector_read(argc, argv);
    cli_become_history(argc, argv);
}

int command_clean(int argc, char **argv)
{
    selector_read(argc, argv);
    cli_become_history(argc, argv);
}

int command_priority(int argc, char **argv)
{
    cli_next_option(argc, argv, NULL);
    cli_expect(argc, 2, 2);

    int64_t priority;
    weir_task id = cli_task_id(argv[optind]);
    if (units_parse_integer(argv[optind + 1], INT_MIN, INT_MAX, &priority) < 0)
        cli_usage_error("%s", error_detail());

    cli_check(weir_set_priority(cli_connect(), id, (int)priority));
    return EXIT_SUCCESS;
}
