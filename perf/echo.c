// The scenarios in which Weir and the other contenders do the same work.
#include <sched.h>

#include "perf/floor.h"
#include "perf/mutex.h"
#include "perf/pool.h"
#include "perf/race.h"
#include "perf/rows.h"
#include "perf/scenarios.h"
#include "perf/support.h"

enum { CONTENDED_RUNS = 9 };

void scenario_spinning(json_t *scenario)
{
    struct contender contenders[] = {pool_contender("weir", pool_open(NULL)), floor_spinning(),
                                     mutex_queue()};
    race(scenario, contenders, COUNT_OF(contenders), slice_back_to_back);
    scenario_add_ratio(scenario, "p50_ns", 0, 1, AT_MOST, 1.5);
    scenario_add_ratio(scenario, "p99_ns", 0, 1, AT_MOST, 3);
}

// By default the workers sleep but the caller spins for its result. With spin=0 both sleep, as they
// do in the floor.
void scenario_sleeping(json_t *scenario)
{
    struct contender contenders[4] = {pool_contender("weir", pool_open(NULL)), floor_sleeping(2),
                                      mutex_queue()};
    size_t count = 3;
    if (!plan.pool_name)
        contenders[count++] = pool_contender("weir, spin=0", pool_open("spin=0"));

    race(scenario, contenders, count, slice_with_gaps);
    scenario_add_ratio(scenario, "p50_ns", 0, 1, AT_MOST, 1.2);
    if (!plan.pool_name)
        scenario_add_ratio(scenario, "p50_ns", 3, 1, NO_TARGET, 0);
}

void scenario_rate(json_t *scenario)
{
    struct contender contenders[] = {pool_contender("weir", pool_open(NULL)), mutex_queue()};
    race(scenario, contenders, COUNT_OF(contenders), slice_at_rate);
    scenario_add_ratio(scenario, "p50_ns", 0, 1, NO_TARGET, 0);
    scenario_add_ratio(scenario, "p99_ns", 0, 1, NO_TARGET, 0);
}

void scenario_throughput(json_t *scenario)
{
    struct contender contenders[] = {pool_contender("weir", pool_open(NULL)), mutex_queue()};
    race(scenario, contenders, COUNT_OF(contenders), slice_throughput);
    scenario_add_ratio(scenario, "per_second", 0, 1, AT_LEAST, 5);
}

void scenario_actor(json_t *scenario)
{
    struct contender contenders[] = {pool_actor(pool_open(NULL)),
                                     pool_contender("plain task", pool_open(NULL))};
    race(scenario, contenders, COUNT_OF(contenders), slice_back_to_back);
    scenario_add_ratio(scenario, "p50_ns", 0, 1, AT_MOST, 1.1);
}

void scenario_turns(json_t *scenario)
{
    struct contender contenders[] = {pool_taking_turns(pool_launch(1, NULL)), floor_sleeping(3)};
    race(scenario, contenders, COUNT_OF(contenders), slice_back_to_back);
    scenario_add_ratio(scenario, "p50_ns", 0, 1, AT_MOST, 1.5);
}

// Returns how many it started.
static int start_busy_loops(pid_t loops[CPU_SETSIZE])
{
    int count = 0;
    cpu_set_t allowed;
    sched_getaffinity(0, sizeof allowed, &allowed);

    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, &allowed) || (loops[count++] = perf_fork()) != 0)
            continue;

        CPU_ZERO(&allowed);
        CPU_SET(cpu, &allowed);
        sched_setaffinity(0, sizeof allowed, &allowed);
        for (;;)
            clock_now_ns();
    }
    return count;
}

// Where the kernel puts the processes matters here, so each run has a new pool.
void scenario_contended(json_t *scenario)
{
    pid_t loops[CPU_SETSIZE];
    int loop_count = start_busy_loops(loops);
    json_t *runs[2] = {json_array(), json_array()};

    for (int run = 0; run < CONTENDED_RUNS; run++) {
        struct contender contenders[] = {pool_contender("weir", pool_open(NULL)), mutex_queue()};
        struct row rows[2] = {0};
        for (int slice = 0; slice < 2 * howmany(plan.rounds, 4); slice++)
            run_slice(&contenders[slice % 2], &rows[slice % 2], slice_back_to_back);
        for (int i = 0; i < 2; i++)
            json_array_append_new(runs[i], row_summary(&rows[i]));
        weir_disconnect(contenders[0].pool);
    }

    while (loop_count > 0)
        perf_kill(loops[--loop_count]);
    for (int i = 0; i < 2; i++)
        scenario_add_medians(scenario, runs[i]);
    scenario_add_ratio(scenario, "p50_ns", 0, 1, AT_MOST, 1.2);
    scenario_add_ratio(scenario, "p99_ns", 0, 1, AT_MOST, 2);
}
