// How Weir's figures change with the size of the input, and with the number of clients.
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/limits.h"
#include "perf/perf.h"

static const struct payload {
    const char *name;
    size_t size;
    bool in_place;
} payloads[] = {
    {"64 B", 64, false},
    {"4 KiB", 4 * KIB, false},
    {"1 MiB", MIB, false},
    {"64 MiB", 64 * MIB, false},
    {"1 MiB, in place", MIB, true},
    {"64 MiB, in place", 64 * MIB, true},
};

// Only the first and the last word are written, so the time is Weir's and not the filling's.
static int64_t round_trip(weir_pool *pool, weir_queue *queue, const struct payload *payload,
                          uint64_t *words)
{
    static uint64_t number;
    size_t last = payload->size / sizeof *words - 1;
    weir_task task;
    weir_result result;

    int64_t start_ns = clock_now_ns();
    if (payload->in_place)
        perf_check(weir_reserve(queue, payload->size, NULL, (void **)&words, &task));
    words[0] = ++number;
    words[last] = ~number;
    perf_check(payload->in_place ? weir_commit(pool, task, payload->size)
                                 : weir_submit(queue, words, payload->size, &task));
    perf_check(weir_wait(pool, task, WEIR_FOREVER, &result));

    const uint64_t *ends = result.data;
    if (result.status != WEIR_DONE || ends[0] != number || ends[1] != ~number)
        perf_fail("an input of %s did not arrive whole", payload->name);
    perf_check(weir_release(pool, task));
    return clock_now_ns() - start_ns;
}

void scenario_payloads(json_t *scenario)
{
    weir_pool *pool = pool_open(NULL);
    weir_queue *queue = pool_open_queue(pool, "ends");
    uint64_t *words = perf_map_shared(64 * MIB);
    struct row rows[COUNT_OF(payloads)] = {0};

    for (int round = 0; round < plan.rounds; round++) {
        for (size_t i = 0; i < COUNT_OF(payloads); i++) {
            rows[i].name = payloads[i].name;
            round_trip(pool, queue, &payloads[i], words);
            for (int64_t end_ns = clock_now_ns() + plan.slice_ns / 2; clock_now_ns() < end_ns;)
                row_add_sample(&rows[i], round_trip(pool, queue, &payloads[i], words));
        }
    }

    for (size_t i = 0; i < COUNT_OF(payloads); i++)
        scenario_add_row(scenario, &rows[i]);
    scenario_add_ratio(scenario, "p50_ns", COUNT_OF(payloads) - 1, 0, NO_TARGET, 0);
    munmap(words, 64 * MIB);
    weir_disconnect(pool);
}

struct crowd {
    pthread_barrier_t ready;
    _Atomic uint64_t task_count;
    _Atomic int64_t start_ns;
    _Atomic int64_t end_ns;
};

static _Noreturn void be_client(const char *pool_name, struct crowd *crowd)
{
    weir_pool *pool;
    perf_check(weir_connect(pool_name, &pool));
    struct contender contender = pool_contender("weir", pool);
    slice_throughput(&contender, &(struct row){0}, MILLISECOND_NS);

    struct row row = {0};
    pthread_barrier_wait(&crowd->ready);
    int64_t unset = 0;
    atomic_compare_exchange_strong(&crowd->start_ns, &unset, clock_now_ns());
    slice_throughput(&contender, &row, crowd->start_ns + plan.slice_ns - clock_now_ns());
    crowd->task_count += row.task_count;
    crowd->end_ns = clock_now_ns();

    pthread_barrier_wait(&crowd->ready);
    weir_disconnect(pool);
    _exit(EXIT_SUCCESS);
}

static void run_crowd(weir_pool *pool, int count, struct row *row)
{
    struct crowd *crowd = perf_map_shared(sizeof *crowd);
    pthread_barrierattr_t shared;
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&crowd->ready, &shared, count);

    for (int i = 0; i < count; i++)
        if (perf_fork() == 0)
            be_client(weir_pool_name(pool), crowd);
    for (int i = 0, status; i < count; i++)
        if (wait(&status) < 0 || status != 0)
            perf_fail("a client failed");

    row->task_count += crowd->task_count;
    row->elapsed_ns += crowd->end_ns - crowd->start_ns;
    munmap(crowd, sizeof *crowd);
}

void scenario_clients(json_t *scenario)
{
    static const int counts[] = {1, 4, 16};
    struct row rows[] = {{.name = "1 client"}, {.name = "4 clients"}, {.name = "16 clients"}};

    weir_pool *pool = pool_open(NULL);
    for (int round = 0; round < plan.rounds; round++)
        for (size_t i = 0; i < COUNT_OF(rows); i++)
            run_crowd(pool, counts[i], &rows[i]);
    weir_disconnect(pool);

    for (size_t i = 0; i < COUNT_OF(rows); i++)
        scenario_add_row(scenario, &rows[i]);
    scenario_add_ratio(scenario, "per_second", 2, 0, NO_TARGET, 0);
}
