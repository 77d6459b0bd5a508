// The scenarios between pools, through a private broker on loopback.
#include <unistd.h>

#include "base/error.h"
#include "perf/broker.h"
#include "perf/nats.h"
#include "perf/pool.h"
#include "perf/race.h"
#include "perf/rows.h"
#include "perf/scenarios.h"
#include "perf/support.h"

enum { NODES = 4, NAP_US = 10000 };

static struct broker broker;

static weir_pool *join(const char *name, int cpus)
{
    char node[32];
    snprintf(node, sizeof node, "node=%s", name);
    if (!broker.pid && broker_start(&broker) < 0)
        perf_fail("%s", error_detail());
    return pool_launch(cpus, (const char *[]){broker.join, broker.key, node, NULL});
}

// The origin has no CPU, so every task is spilled.
static void race_echo(json_t *scenario, slice_function *slice)
{
    weir_pool *target = join("target", plan.workers);
    struct contender contenders[] = {pool_contender("weir, spilled", join("origin", 0)),
                                     nats_echo(&broker, false)};
    contenders[0].partner = target;
    contenders[0].broker = broker.pid;

    race(scenario, contenders, COUNT_OF(contenders), slice);
    nats_end_echo(&contenders[1]);
    weir_disconnect(target);
    broker_remove(&broker);
}

void scenario_spill(json_t *scenario)
{
    race_echo(scenario, slice_back_to_back);
    scenario_add_ratio(scenario, "p50_ns", 0, 1, AT_MOST, 1.5);
}

void scenario_spillrate(json_t *scenario)
{
    race_echo(scenario, slice_throughput);
    scenario_add_ratio(scenario, "per_second", 0, 1, AT_LEAST, 3);
}

static void race_unjoined(json_t *scenario, slice_function *slice)
{
    weir_pool *peer = join("peer", plan.workers);
    struct contender contenders[] = {pool_contender("joined", join("origin", plan.workers)),
                                     pool_contender("unjoined", pool_open(NULL))};
    race(scenario, contenders, COUNT_OF(contenders), slice);
    weir_disconnect(peer);
    broker_remove(&broker);
}

void scenario_joined(json_t *scenario)
{
    race_unjoined(scenario, slice_back_to_back);
    race_unjoined(scenario, slice_throughput);
    scenario_add_ratio(scenario, "p50_ns", 0, 1, AT_MOST, 1.05);
    scenario_add_ratio(scenario, "per_second", 2, 3, AT_LEAST, 0.95);
}

static void run_naps(weir_pool *pool, weir_queue *queue, struct row *row)
{
    weir_task tasks[WINDOW];
    size_t count =
        MIN(NODES * plan.workers * 2 * plan.slice_ns / (NAP_US * MICROSECOND_NS), WINDOW);
    int64_t start_ns = clock_now_ns();
    for (size_t i = 0; i < count; i++)
        perf_check(weir_submit(queue, &(useconds_t){NAP_US}, sizeof(useconds_t), &tasks[i]));

    for (size_t i = 0; i < count; i++) {
        weir_result result;
        perf_check(weir_wait(pool, tasks[i], WEIR_FOREVER, &result));
        if (result.status != WEIR_DONE)
            perf_fail("a task did not finish: %s", result.message);
        weir_release(pool, tasks[i]);
    }
    row->elapsed_ns += clock_now_ns() - start_ns;
    row->task_count += count;
}

void scenario_nodes(json_t *scenario)
{
    weir_pool *pools[NODES + 1] = {pool_open(NULL)};
    for (int i = 1; i <= NODES; i++)
        pools[i] = join((char[]){(char)('0' + i), '\0'}, plan.workers);

    struct row rows[] = {{.name = "one node"}, {.name = "four nodes"}};
    weir_queue *queues[] = {pool_open_queue(pools[0], "nap"), pool_open_queue(pools[1], "nap")};
    for (int round = 0; round <= plan.rounds; round++)
        for (int i = 0; i < 2; i++)
            run_naps(pools[i], queues[i], round > 0 ? &rows[i] : &(struct row){0});

    scenario_add_row(scenario, &rows[0]);
    scenario_add_row(scenario, &rows[1]);
    scenario_add_ratio(scenario, "per_second", 1, 0, AT_LEAST, 3.6);
    for (int i = 0; i <= NODES; i++)
        weir_disconnect(pools[i]);
    broker_remove(&broker);
}
