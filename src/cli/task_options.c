#include "cli/task_options.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/limits.h"
#include "base/units.h"
#include "cli/commands.h"

const char task_options_help[] =
    "  --needs LIST      what it holds while it runs: cpu=2,gpu=0.5 (cpu is 1 unless named)\n"
    "  --pin             give it CPUs of its own, which it finds in WEIR_CPUS\n"
    "  --class NAME      the class whose cap it counts under (the command's name and its needs)\n"
    "  --priority N      a higher one starts first (0)\n"
    "  --preemptible     work of a higher priority may end it; it then starts again\n"
    "  --retries N       run it up to N more times if it fails, crashes or times out\n"
    "  --timeout TIME    end an attempt after this long: 1.5s, 10m\n"
    "  --deadline TIME   give up if it has not started by then\n"
    "  --after ID        wait until that submitted task has succeeded; may be repeated\n"
    "  --fail-if-infeasible  do not wait if it needs more than any node has\n"
    "  --on NODES        in a cluster, only on these: a name, a|b, or labels as in "
    "zone=east,disk!=hdd\n"
    "  --local           only on this node\n"
    "  --strategy NAME   spill (the default), hybrid, spread, or prefer (the nodes of --on)\n";

const char gang_options_help[] =
    "  --gang N          N copies that start together, with WEIR_RANK and WEIR_SIZE; their\n"
    "                    strategy is pack (the default), spread, strict-pack or strict-spread\n"
    "  --min M           start the gang once M copies fit, and the rest as there is room\n";

static int read_integer(const char *option, int min, int max)
{
    int64_t value;
    if (units_parse_integer(optarg, min, max, &value) < 0)
        cli_usage_error("--%s: %s", option, error_detail());
    return (int)value;
}

static void read_dependencies(weir_task_options *options)
{
    static weir_task after[DEPENDENCIES_MAX];
    options->after = after;

    for (char *rest = optarg; rest;) {
        if (options->after_count == DEPENDENCIES_MAX)
            cli_usage_error("--after: a task can have at most %d dependencies", DEPENDENCIES_MAX);
        after[options->after_count++] = cli_task_id(strsep(&rest, ","));
    }
}

// A second --needs adds to the first.
static void read_needs(weir_queue_options *queue)
{
    static char needs[2 * NEEDS_TEXT_SIZE];
    size_t length = strlen(needs);
    snprintf(needs + length, sizeof needs - length, "%s%s", length ? "," : "", optarg);
    queue->needs = needs;
}

static void read_strategy(weir_queue_options *queue, const char *strategy)
{
    if (queue->strategy && strcmp(queue->strategy, strategy) != 0)
        cli_usage_error("there can be only one strategy, not both %s and %s", queue->strategy,
                        strategy);
    queue->strategy = strategy;
}

static void read_option(int letter, struct task *task)
{
    weir_queue_options *queue = &task->queue;
    switch (letter) {
    case 'n':
        read_needs(queue);
        break;
    case 'i':
        queue->pin = true;
        break;
    case 'c':
        queue->class_name = optarg;
        break;
    case 'p':
        queue->priority = read_integer("priority", INT_MIN, INT_MAX);
        break;
    case 'e':
        queue->preemptible = true;
        break;
    case 'r':
        queue->retries = read_integer("retries", 0, RETRIES_MAX);
        break;
    case 't':
        queue->timeout_ns = cli_duration("timeout");
        break;
    case 'd':
        queue->deadline_ns = cli_duration("deadline");
        break;
    case 'a':
        read_dependencies(&task->options);
        break;
    case 'f':
        queue->fail_if_infeasible = true;
        break;
    case 'o':
        queue->on = optarg;
        break;
    case 'l':
        read_strategy(queue, "local");
        break;
    case 's':
        read_strategy(queue, optarg);
        break;
    case 'g':
        task->gang_size = read_integer("gang", 1, BUNDLES_MAX);
        break;
    case 'm':
        task->gang_min = read_integer("min", 1, BUNDLES_MAX);
        break;
    case 'j':
    case 'P':
        queue->cap = read_integer("jobs", 1, INT_MAX);
        break;
    case 'k':
        task->keeps_order = true;
        break;
    case '0':
        task->is_null_separated = true;
        break;
    }
}

struct task *task_read(int argc, char **argv, bool is_for_map)
{
    static const struct option options[] = {
        {"needs", required_argument, NULL, 'n'},
        {"pin", no_argument, NULL, 'i'},
        {"class", required_argument, NULL, 'c'},
        {"priority", required_argument, NULL, 'p'},
        {"preemptible", no_argument, NULL, 'e'},
        {"retries", required_argument, NULL, 'r'},
        {"timeout", required_argument, NULL, 't'},
        {"deadline", required_argument, NULL, 'd'},
        {"after", required_argument, NULL, 'a'},
        {"gang", required_argument, NULL, 'g'},
        {"min", required_argument, NULL, 'm'},
        {"fail-if-infeasible", no_argument, NULL, 'f'},
        {"on", required_argument, NULL, 'o'},
        {"local", no_argument, NULL, 'l'},
        {"jobs", required_argument, NULL, 'j'},
        {"keep-order", no_argument, NULL, 'k'},
        {"null", no_argument, NULL, '0'},
        {"strategy", required_argument, NULL, 's'},
        {0},
    };

    static struct task task = {
        .queue = {.size = sizeof task.queue, .command = task.program, .retry_failures = true},
        .options = {.size = sizeof task.options},
    };
    for (int letter; (letter = cli_next_option(argc, argv, options)) != -1;)
        read_option(letter, &task);

    if (is_for_map && task.gang_size)
        cli_usage_error("--gang is for `weir run`");
    if (!is_for_map && (task.keeps_order || task.is_null_separated || task.queue.cap))
        cli_usage_error("--jobs, --keep-order and --null are for `weir map`");
    if (task.gang_min && !task.gang_size)
        cli_usage_error("--min needs --gang");
    if (task.gang_min > task.gang_size)
        cli_usage_error("--min %d is more than the gang's size, %d", task.gang_min, task.gang_size);

    // With the arguments in the task, the pool can keep like commands in one queue.
    cli_expect(argc, 1, INT_MAX);
    if (task.queue.pin && !argv[optind][strspn(argv[optind], "0123456789,-")])
        cli_usage_error("--pin takes no value; Weir chooses the CPUs, as many as --needs cpu=N");
    task.program[0] = argv[optind];
    task.options.arguments = (const char *const *)&argv[optind + 1];
    return &task;
}

void task_warn_if_infeasible(weir_pool *pool, weir_task id)
{
    if (cli_task_info(pool, id).reason == WEIR_WAITS_INFEASIBLE)
        cli_warn_why(pool, id, "; it waits until that changes");
}

weir_task task_submit(weir_pool *pool, const struct task *task)
{
    weir_queue *queue;
    weir_task id;
    cli_check(weir_queue_open(pool, &task->queue, &queue));
    cli_check(weir_submit_with(queue, NULL, 0, &task->options, &id));
    return id;
}
