// Takes a backlog through a real pool, with callgrind collecting only on the busy path: in the
// client while it submits and collects, and in the worker from the first task to the last.
#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
#include <valgrind/callgrind.h>

#include <weir.h>

#define CALLGRIND(role)                                                                    \
    "valgrind", "-q", "--tool=callgrind", "--collect-atstart=no", "--collect-systime=yes", \
        "--compress-strings=no", ("--callgrind-out-file=" role ".out")

// A round fits in one page of cells, so the client needs no more memory.
enum { ROUNDS = 5, ROUND_TASKS = 200, SIZE = 64, BATCH = 64, OWN_PIDFD = 100 };

static bool is_collecting;

static void toggle_if(bool condition)
{
    is_collecting ^= condition;
    if (condition)
        CALLGRIND_TOGGLE_COLLECT;
}

// ---- What valgrind lacks: pidfd_open(), and the vDSO, in which reading the clock is no system
// call

long syscall(long number, ...)
{
    long words[6];
    va_list arguments;
    va_start(arguments, number);
    for (int i = 0; i < 6; i++)
        words[i] = va_arg(arguments, long);
    va_end(arguments);

    if (number == SYS_pidfd_open && RUNNING_ON_VALGRIND)
        return fcntl(OWN_PIDFD, F_DUPFD_CLOEXEC, 3);
    long (*real)(long, ...) = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
    return real(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}

int clock_gettime(clockid_t clock, struct timespec *now)
{
    static struct timespec last;
    if (!is_collecting)
        syscall(SYS_clock_gettime, clock, &last);
    *now = last;
    return 0;
}

// ---- The work

static int echo(weir_call *call, const void *input, size_t size)
{
    toggle_if(*(const bool *)input);
    memcpy(weir_output(call, size), input, size);
    return 0;
}

static int check(int result)
{
    if (result < 0)
        errx(1, "%s", weir_error_detail());
    return result;
}

// The first task makes the pool want a worker, and the last shows that the others are done. The
// budget is for those between.
static void run_round(weir_pool *pool, weir_queue *queue, bool counts)
{
    weir_task task;
    weir_result results[BATCH];
    bool input[SIZE] = {counts};
    check(weir_set_cap(pool, "echo", 0));
    check(weir_submit(queue, input, SIZE, &task));
    weir_task first = task;
    check(weir_set_cap(pool, "echo", 0));

    input[0] = false;
    toggle_if(counts);
    for (int i = 0; i < ROUND_TASKS; i++)
        check(weir_submit(queue, input, SIZE, &task));
    toggle_if(counts);

    input[0] = counts;
    check(weir_submit(queue, input, SIZE, &task));
    check(weir_set_cap(pool, "echo", 1));
    check(weir_wait(pool, task, WEIR_FOREVER, results));
    check(weir_release(pool, first));
    check(weir_release(pool, task));

    toggle_if(counts);
    for (int left = ROUND_TASKS, count = 0; left > 0; left -= count) {
        count = check(weir_wait_any(pool, WEIR_FOREVER, results, BATCH));
        for (int i = 0; i < count; i++)
            check(results[i].status == WEIR_DONE ? weir_release(pool, results[i].task) : -1);
    }
    toggle_if(counts);
}

int main(int argc, char **argv)
{
    if (!RUNNING_ON_VALGRIND) {
        dup2((int)syscall(SYS_pidfd_open, getpid(), 0), OWN_PIDFD);
        execlp("valgrind", CALLGRIND("client"), argv[0], NULL);
        err(1, "cannot run valgrind");
    }
    if (argc > 1)
        return check(weir_serve(echo, NULL));

    // With no ticks, the scheduler never goes dormant, however slow valgrind is.
    weir_pool *pool;
    weir_queue *queue;
    weir_pool_options settings = {.size = sizeof settings,
                                  .settings =
                                      (const char *[]){"shared_memory=16M", "tick=1m", NULL}};
    weir_queue_options options = {.size = sizeof options,
                                  .worker_command =
                                      (const char *[]){CALLGRIND("worker"), argv[0], "serve", NULL},
                                  .function = "echo",
                                  .class_name = "echo"};
    check(weir_launch(&settings, &pool));
    check(weir_queue_open(pool, &options, &queue));
    for (int round = 0; round <= ROUNDS; round++)
        run_round(pool, queue, round > 0);

    check(weir_stop(pool, false));
    weir_disconnect(pool);
    return 0;
}
