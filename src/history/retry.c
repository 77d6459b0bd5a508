// weir retry: submits finished tasks again. It takes on each one's directory, umask and
// environment, and then submits it as any program would.
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "cli/cli.h"
#include "history/commands.h"
#include "history/source.h"
#include "journal/database.h"

// The last task's.
static struct {
    int64_t id;
    int priority;
    weir_queue *queue;
} last;

static weir_queue_options options_of(const struct queue_row *row,
                                     const struct runtime_env *runtime_env, int priority)
{
    const struct queue_terms *terms = &row->terms;
    const char *const *program = runtime_env->program[0] ? runtime_env->program : NULL;
    return (weir_queue_options){
        .size = sizeof(weir_queue_options),
        .library = runtime_env->library,
        .function = *terms->function ? terms->function : NULL,
        .setup = runtime_env->setup,
        .command = terms->is_command ? program : NULL,
        .worker_command = terms->is_command ? NULL : program,
        .needs = row->needs,
        .class_name = row->class_name,
        .cap = terms->cap,
        .retries = terms->retries,
        .timeout_ns = terms->timeout_ns,
        .deadline_ns = terms->deadline_ns,
        .retry_failures = terms->retry_failures,
        .detached = true,
        .tasks_per_worker = terms->tasks_per_worker,
        .priority = priority,
        .preemptible = row->preemptible,
        .fail_if_infeasible = row->fail_if_infeasible,
        .strategy = placement_strategy_name(row->placement.strategy),
        .on = *row->placement.selector ? row->placement.selector : NULL,
        .pin = row->pin,
    };
}

static int open_in(weir_pool *pool, const weir_queue_options *options,
                   const struct runtime_env *runtime_env)
{
    if (chdir(runtime_env->directory) < 0)
        return error_system("cannot enter the directory %s", runtime_env->directory);

    char **own_environment = environ;
    mode_t own_umask = umask(strtol(runtime_env->umask, NULL, 8));
    environ = (char **)runtime_env->environment;
    int error = weir_queue_open(pool, options, &last.queue);
    environ = own_environment;
    umask(own_umask);
    return error;
}

static int open_queue(weir_pool *pool, const struct task_row *task)
{
    if (last.queue && last.id == task->queue && last.priority == task->progress.priority)
        return 0;

    weir_queue_close(last.queue);
    last.queue = NULL;
    last.id = task->queue;
    last.priority = task->progress.priority;

    struct queue_row row;
    struct runtime_env runtime_env;
    rows_read_queue(task->queue, &row, &runtime_env);
    source_check();

    weir_queue_options options = options_of(&row, &runtime_env, last.priority);
    int error = open_in(pool, &options, &runtime_env);
    runtime_env_free(&runtime_env);
    return error;
}

static int compare_ids(const void *one, const void *other)
{
    return COMPARE_NUMBERS(*(const weir_task *)one, *(const weir_task *)other);
}

// A dependency that has been submitted again is replaced by its new self.
static void renew_dependencies(weir_task *after, size_t count, const struct task_list *old,
                               const weir_task *renewed)
{
    for (size_t i = 0; i < count; i++) {
        const weir_task *found =
            bsearch(&after[i], old->ids, old->count, sizeof *old->ids, compare_ids);
        if (found && renewed[found - old->ids])
            after[i] = renewed[found - old->ids];
    }
}

static int submit_again(const struct task_row *task, const struct task_list *old,
                        weir_task *renewed, size_t index)
{
    size_t size;
    void *input = rows_read_input(task->id, &size);
    char **arguments = rows_read_arguments(task->id);
    weir_task_options options = {.size = sizeof options, .tag = task->tag, .name = task->name};
    weir_task *after = rows_read_dependencies(task->id, &options.after_count);
    source_check();

    renew_dependencies(after, options.after_count, old, renewed);
    options.after = after;
    options.arguments = arguments && arguments[0] ? (const char *const *)arguments : NULL;
    int error = weir_submit_with(last.queue, input, size, &options, &renewed[index]);

    free(input);
    free(arguments);
    free(after);
    return error;
}

// One that cannot be submitted does not keep the others back.
static bool retry_all(const struct source *source, const struct task_list *old)
{
    bool is_well = true;
    weir_task *renewed = cli_must_have(calloc(old->count + 1, sizeof *renewed));
    for (size_t i = 0; i < old->count; i++) {
        struct task_row task;
        if (!source_read_task(source, old->ids[i], &task)) {
            is_well = false;
            continue;
        }

        int error = open_queue(source->pool, &task) ?: submit_again(&task, old, renewed, i);
        cli_check(error == WEIR_ECLOSED ? error : 0);
        if (error)
            cli_warn("task %" PRIu64 ": %s", task.id, error_detail());
        else
            printf("%" PRIu64 "\n", renewed[i]);
        is_well &= !error;
    }

    free(renewed);
    return is_well;
}

int history_retry(int argc, char **argv)
{
    const struct selector *selector = selector_read(argc, argv);
    const struct source *source = source_open();
    if (!source->pool)
        cli_check(error_set(WEIR_ENOPOOL, "%s", source->absence));
    if (!source->has_journal)
        cli_check(error_set(WEIR_ENOENT,
                            "only a task that is in a journal can be submitted again, and there is "
                            "none in %s",
                            source->folder));

    // Were it to stop halfway, nobody could tell which had been submitted.
    signal(SIGPIPE, SIG_IGN);

    struct task_list old = source_select(source, selector);
    bool is_well = source_check_named(source, selector, NULL);
    if (old.count == 0 && is_well)
        cli_warn("no finished task matches");

    is_well &= retry_all(source, &old) && old.count > 0;
    free(old.ids);
    return is_well ? EXIT_SUCCESS : EXIT_FAILURE;
}
