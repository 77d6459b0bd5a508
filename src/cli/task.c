// weir run and weir submit: a command as a task.
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/error.h"
#include "base/limits.h"
#include "base/units.h"
#include "cli/cli.h"

const char task_options_help[] =
    "  --needs LIST      what it holds while it runs: cpu=2,memory=1G (cpu is 1 unless named)\n"
    "  --class NAME      the class whose cap it counts under (the command's name)\n"
    "  --retries N       run it up to N more times if it fails, crashes or times out\n"
    "  --timeout TIME    end an attempt after this long: 1.5s, 10m\n"
    "  --deadline TIME   give up if it has not started by then\n\n";

struct task {
    weir_queue_options queue;
    weir_task_options options;
    const char *program[2];
};

static int read_integer(const char *option, int min, int max)
{
    int64_t value;
    if (units_parse_integer(optarg, min, max, &value) < 0)
        cli_usage_error("--%s: %s", option, error_detail());
    return (int)value;
}

static int64_t read_duration(const char *option)
{
    int64_t duration_ns;
    if (units_parse_duration(optarg, &duration_ns) < 0)
        cli_usage_error("--%s: %s", option, error_detail());
    return duration_ns;
}

static void read_task(int argc, char **argv, struct task *task)
{
    static const struct option options[] = {
        {"needs", required_argument, NULL, 'n'},    {"class", required_argument, NULL, 'c'},
        {"retries", required_argument, NULL, 'r'},  {"timeout", required_argument, NULL, 't'},
        {"deadline", required_argument, NULL, 'd'}, {0},
    };

    *task = (struct task){
        .queue = {.size = sizeof task->queue, .command = task->program, .retry_failures = true},
        .options = {.size = sizeof task->options},
    };

    for (int letter; (letter = cli_next_option(argc, argv, options)) != -1;) {
        if (letter == 'n')
            task->queue.needs = optarg;
        else if (letter == 'c')
            task->queue.class_name = optarg;
        else if (letter == 'r')
            task->queue.retries = read_integer("retries", 0, RETRIES_MAX);
        else if (letter == 't')
            task->queue.timeout_ns = read_duration("timeout");
        else if (letter == 'd')
            task->queue.deadline_ns = read_duration("deadline");
    }

    // With the arguments in the task, the pool can keep like commands in one queue.
    cli_expect(argc, 1, INT_MAX);
    task->program[0] = argv[optind];
    task->options.arguments = (const char *const *)&argv[optind + 1];
}

static weir_task submit(weir_pool *pool, const struct task *task)
{
    weir_queue *queue;
    weir_task id;
    cli_check(weir_queue_open(pool, &task->queue, &queue));
    cli_check(weir_submit_with(queue, NULL, 0, &task->options, &id));
    return id;
}

int command_submit(int argc, char **argv)
{
    struct task task;
    read_task(argc, argv, &task);
    task.queue.detached = true;

    printf("%" PRIu64 "\n", submit(cli_connect(), &task));
    return EXIT_SUCCESS;
}

static int catch_signals(void)
{
    sigset_t caught;
    sigemptyset(&caught);
    sigaddset(&caught, SIGINT);
    sigaddset(&caught, SIGQUIT);
    sigaddset(&caught, SIGTERM);

    // Under nohup it stays ignored.
    struct sigaction action;
    if (sigaction(SIGHUP, NULL, &action) == 0 && action.sa_handler != SIG_IGN)
        sigaddset(&caught, SIGHUP);

    sigprocmask(SIG_BLOCK, &caught, NULL);
    return signalfd(-1, &caught, SFD_CLOEXEC | SFD_NONBLOCK);
}

// A shell breaks out of a loop only if its child died of the interrupt.
static int die_of(int number)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);

    if (number == SIGINT) {
        signal(number, SIG_DFL);
        sigprocmask(SIG_UNBLOCK, &only, NULL);
        raise(number);
    }
    return EXIT_SIGNALLED + number;
}

// Passes signals on to the command; one that comes before it has started cancels it. Returns the
// last of them, or 0.
static int await(weir_pool *pool, weir_task id, int signals, weir_result *result)
{
    struct pollfd events[] = {{weir_poll_fd(pool), POLLIN, 0}, {signals, POLLIN, 0}};
    cli_check(events[0].fd);

    int received = 0;
    for (int count; (count = weir_wait_any(pool, 0, result, 1)) != 1;) {
        cli_check(count);
        poll(events, COUNT_OF(events), -1);

        for (struct signalfd_siginfo info; read(signals, &info, sizeof info) > 0;) {
            received = (int)info.ssi_signo;
            if (weir_signal(pool, id, received) == WEIR_EAGAIN)
                cli_check(weir_cancel(pool, id));
        }
    }
    return received;
}

static int exit_status(const weir_result *result, int received)
{
    bool is_commands_own = strcmp(result->message, status_name(result->status)) == 0;
    if (result->status == WEIR_DONE || result->status == WEIR_FAILED)
        return result->code;
    if (result->status == WEIR_CRASHED && is_commands_own)
        return result->code == received ? die_of(received) : EXIT_SIGNALLED + result->code;
    if (result->status == WEIR_CANCELLED && received)
        return die_of(received);

    cli_warn(is_commands_own ? "task %2$" PRIu64 ": %1$s" : "%1$s", result->message, result->task);
    if (result->status == WEIR_NOT_STARTED && result->code)
        return result->code == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
    return result->status == WEIR_TIMED_OUT ? EXIT_TIMED_OUT : EXIT_WEIR_FAILED;
}

int command_run(int argc, char **argv)
{
    struct task task;
    read_task(argc, argv, &task);
    task.queue.streams = (int[]){STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO};

    weir_pool *pool = cli_connect();
    int signals = catch_signals();
    weir_result result;
    int received = await(pool, submit(pool, &task), signals, &result);
    return exit_status(&result, received);
}
