// What a pool costs when it has nothing to do, and how soon it gets over a death.
#include <signal.h>
#include <unistd.h>

#include "base/json.h"
#include "base/limits.h"
#include "base/process.h"
#include "perf/pool.h"
#include "perf/race.h"
#include "perf/rows.h"
#include "perf/scenarios.h"
#include "perf/support.h"

enum { IDLE_WORKERS = 64, IDLE_SAMPLES = 20, QUEUED_AT_RESTART = 100000 };

static weir_result run_one(weir_pool *pool, weir_queue *queue, weir_status expected)
{
    weir_task task;
    weir_result result;
    perf_check(weir_submit(queue, NULL, 0, &task));
    perf_check(weir_wait(pool, task, WEIR_FOREVER, &result));
    if (result.status != expected)
        perf_fail("a task ended with the wrong status: %s", result.message);
    return result;
}

static int64_t count_switches(const pid_t *processes, int count)
{
    int64_t switches = 0;
    for (int i = 0; i < count; i++)
        switches += perf_read_proc(processes[i], "status", "\nvoluntary_ctxt_switches:") +
                    perf_read_proc(processes[i], "status", "\nnonvoluntary_ctxt_switches:");
    return switches;
}

static int64_t largest_private_size(const pid_t *processes, int count)
{
    int64_t largest_kib = 0;
    for (int i = 0; i < count; i++)
        largest_kib =
            MAX(largest_kib, perf_read_proc(processes[i], "smaps_rollup", "\nPrivate_Clean:") +
                                 perf_read_proc(processes[i], "smaps_rollup", "\nPrivate_Dirty:"));
    return largest_kib * (int64_t)KIB;
}

static void use_every_worker(weir_pool *pool)
{
    weir_task tasks[IDLE_WORKERS];
    weir_queue *queue = pool_open_queue(pool, "nap");
    for (int i = 0; i < IDLE_WORKERS; i++)
        perf_check(weir_submit(queue, &(useconds_t){300000}, sizeof(useconds_t), &tasks[i]));
    for (int i = 0; i < IDLE_WORKERS; i++)
        perf_check(weir_wait(pool, tasks[i], WEIR_FOREVER, &(weir_result){0}));
}

void scenario_idle(json_t *scenario)
{
    weir_pool *pool = pool_launch(IDLE_WORKERS, NULL);
    struct contender contender = pool_contender("weir", pool);
    use_every_worker(pool);
    slice_throughput(&contender, &(struct row){0}, plan.slice_ns);
    perf_sleep(SECOND_NS);

    // Asking wakes the scheduler, so give it a moment to go back to sleep.
    pid_t processes[PROCESSES_MAX];
    int count = pool_list_processes(pool, processes);
    perf_sleep(10 * MILLISECOND_NS);

    // The count of processes in I/O wait is the host's. One of ours would be in every sample.
    int64_t switches = count_switches(processes, count);
    int64_t in_io_wait = INT64_MAX;
    for (int i = 0; i < IDLE_SAMPLES; i++) {
        perf_sleep(SECOND_NS / IDLE_SAMPLES);
        in_io_wait = MIN(in_io_wait, perf_read_proc(0, "stat", "\nprocs_blocked"));
    }
    switches = count_switches(processes, count) - switches;

    scenario_add_figure(scenario, "wake-ups in one second", (double)switches, AT_MOST, 0);
    scenario_add_figure(scenario, "processes in I/O wait", (double)in_io_wait, AT_MOST, 0);
    scenario_add_figure(scenario, "private MiB of the largest worker",
                        (double)largest_private_size(processes + 2, count - 2) / MIB, AT_MOST, 1);
    weir_disconnect(pool);
}

static void add_median_ms(json_t *scenario, struct row *row, double target_ms)
{
    json_t *added = scenario_add_row(scenario, row);
    double median_ms = json_number_at(added, "p50_ns") / MILLISECOND_NS;
    scenario_add_figure(scenario, "p50 in ms", median_ms, AT_MOST, target_ms);
}

void scenario_crash(json_t *scenario)
{
    weir_pool *pool = pool_open(NULL);
    weir_queue *echo = pool_open_queue(pool, "echo");
    weir_queue *crash = pool_open_queue(pool, "crash");
    struct row row = {.name = "weir"};

    for (int i = 0; i < 10 * plan.rounds; i++) {
        // The replacement is given time to start, as it would have between real crashes.
        weir_release(pool, run_one(pool, echo, WEIR_DONE).task);
        perf_sleep(10 * MILLISECOND_NS);

        int64_t start_ns = clock_now_ns();
        weir_release(pool, run_one(pool, crash, WEIR_CRASHED).task);
        row_add_sample(&row, clock_now_ns() - start_ns);
    }

    add_median_ms(scenario, &row, 5);
    weir_disconnect(pool);
}

void scenario_stall(json_t *scenario)
{
    weir_pool *pool = pool_open(NULL);
    weir_queue *queue = pool_open_queue(pool, "own_pid");
    struct row row = {.name = "weir"};

    // A class with a cap of 1 can go on only once the stopped worker's lease has been taken from
    // it.
    perf_check(weir_set_cap(pool, "perf-own_pid", 1));
    for (int i = 0; i < 2 * plan.rounds; i++) {
        pid_t worker = *(const pid_t *)run_one(pool, queue, WEIR_DONE).data;
        kill(worker, SIGSTOP);
        while (!process_is_stopped(worker))
            perf_sleep(100 * MICROSECOND_NS);

        int64_t start_ns = clock_now_ns();
        run_one(pool, queue, WEIR_DONE);
        row_add_sample(&row, clock_now_ns() - start_ns);
        kill(worker, SIGCONT);
    }

    add_median_ms(scenario, &row, 100);
    weir_disconnect(pool);
}

// The backlog is paused, and the new task is of a class without a lease, so that it can start only
// once a new scheduler has read the control region and every task, and has made a grant.
void scenario_restart(json_t *scenario)
{
    weir_pool *pool = pool_open(NULL);
    weir_queue *backlog = pool_open_queue(pool, "echo");
    weir_queue *probe = pool_open_queue(pool, "now");
    struct row row = {.name = "weir"};

    perf_check(weir_set_cap(pool, "perf-echo", 0));
    for (int i = 0; i < QUEUED_AT_RESTART; i++)
        perf_check(
            weir_submit(backlog, &(struct message){0}, sizeof(struct message), &(weir_task){0}));
    weir_release(pool, run_one(pool, probe, WEIR_DONE).task);

    for (int i = 0; i < 2 * plan.rounds; i++) {
        perf_check(weir_set_cap(pool, "perf-now", 0));
        perf_check(weir_set_cap(pool, "perf-now", WEIR_NO_CAP));
        pid_t processes[PROCESSES_MAX];
        pool_list_processes(pool, processes);

        int64_t start_ns = clock_now_ns();
        kill(processes[0], SIGKILL);
        weir_result result = run_one(pool, probe, WEIR_DONE);
        row_add_sample(&row, *(const int64_t *)result.data - start_ns);
        weir_release(pool, result.task);
    }

    add_median_ms(scenario, &row, 50);
    weir_disconnect(pool);
}
