// Throughput with many clients, each a process. They run without a break, and are sampled.
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "perf/pool.h"
#include "perf/rows.h"
#include "perf/scenarios.h"
#include "perf/support.h"

enum { CROWD_CLIENTS = 16, CROWD_WORKERS = 64, CROWD_CLASSES = 100 };

struct crowd {
    weir_pool *pool;
    int client_count;
    int queue_count;
    int class_count;
    struct row row;
};

static struct scoreboard {
    atomic_bool is_over;
    struct {
        _Alignas(128) _Atomic uint64_t value;
    } answers[CROWD_CLASSES]; // by queue
} * scoreboard;

// A message's number is its queue's, so each answer makes room for one more task in that queue.
static void send_to(weir_queue *const *queues, uint64_t number)
{
    struct message message = message_for(number);
    perf_check(weir_submit(queues[number], &message, sizeof message, &(weir_task){0}));
}

static _Noreturn void be_client(const struct crowd *crowd, int client)
{
    weir_pool *pool;
    weir_queue *queues[CROWD_CLASSES];
    perf_check(weir_connect(weir_pool_name(crowd->pool), &pool));
    for (int number = client; number < crowd->queue_count; number += crowd->client_count) {
        queues[number] = pool_open_class(pool, number % crowd->class_count);
        for (int i = 0; i < WINDOW; i++)
            send_to(queues, number);
    }

    while (!scoreboard->is_over) {
        weir_result results[BATCH];
        int count = weir_wait_any(pool, WEIR_FOREVER, results, BATCH);
        perf_check(count);

        for (int i = 0; i < count; i++) {
            struct message message = pool_take_answer(pool, &results[i]);
            uint64_t number = message_number("weir", &message);
            _Atomic uint64_t *answers = &scoreboard->answers[number].value;
            atomic_store_explicit(answers, *answers + 1, memory_order_relaxed);
            send_to(queues, number);
        }
    }
    weir_disconnect(pool);
    _exit(EXIT_SUCCESS);
}

static void sample(struct crowd *crowd, int sign)
{
    crowd->row.elapsed_ns += sign * clock_now_ns();
    for (int i = 0; i < crowd->queue_count; i++)
        crowd->row.task_count += sign * scoreboard->answers[i].value;
}

// The time starts once every queue has had all of its first tasks back.
static void run_crowd(struct crowd *crowd)
{
    scoreboard = perf_map_shared(sizeof *scoreboard);
    for (int client = 0; client < crowd->client_count; client++)
        if (perf_fork() == 0)
            be_client(crowd, client);

    perf_sleep(WARM_UP_NS);
    for (int i = 0; i < crowd->queue_count; i++)
        for (; scoreboard->answers[i].value < WINDOW; perf_sleep(MILLISECOND_NS))
            if (waitpid(-1, NULL, WNOHANG) > 0)
                perf_fail("a client failed");

    sample(crowd, -1);
    perf_sleep(2 * plan.slice_ns);
    sample(crowd, 1);

    scoreboard->is_over = true;
    for (int client = 0, status; client < crowd->client_count; client++)
        if (wait(&status) < 0 || status != 0)
            perf_fail("a client failed");
    munmap(scoreboard, sizeof *scoreboard);
}

static void race_crowds(json_t *scenario, struct crowd *crowds, int count)
{
    for (int round = 0; round < plan.rounds / 2; round++)
        for (int i = 0; i < count; i++)
            run_crowd(&crowds[i]);

    for (int i = 0; i < count; i++) {
        scenario_add_row(scenario, &crowds[i].row);
        weir_disconnect(crowds[i].pool);
    }
}

void scenario_clients(json_t *scenario)
{
    struct crowd crowds[] = {{pool_open(NULL), 1, 1, 1, {.name = "1 client"}},
                             {pool_open(NULL), 4, 4, 1, {.name = "4 clients"}},
                             {pool_open(NULL), 16, 16, 1, {.name = "16 clients"}}};
    race_crowds(scenario, crowds, COUNT_OF(crowds));
    scenario_add_ratio(scenario, "per_second", 2, 0, NO_TARGET, 0);
}

void scenario_crowd(json_t *scenario)
{
    struct crowd crowds[] = {{pool_launch(CROWD_WORKERS, NULL),
                              CROWD_CLIENTS,
                              CROWD_CLASSES,
                              CROWD_CLASSES,
                              {.name = "crowd"}},
                             {pool_open(NULL), 1, 1, 1, {.name = "1 client"}}};
    race_crowds(scenario, crowds, COUNT_OF(crowds));
    scenario_add_ratio(scenario, "per_second", 0, 1, AT_LEAST, 0.5);
}
