#include "cli/window.h"

#include "cli/cli.h"

enum { FIRST_MIN = 8, CEILING_MIN = 512, CEILING_PER_CPU = 4, CEILING_MAX = 65536 };

static size_t window;
static size_t ceiling;
static uint64_t output_budget_size;
static uint64_t largest_output_size = 1;

static double count_cpus(weir_pool *pool)
{
    double cpus = 0;
    size_t index;
    const json_t *node;
    json_t *nodes = cli_report(pool, "nodes");
    json_array_foreach(nodes, index, node)
        cpus += json_number_at(json_object_get(json_object_get(node, "resources"), "cpu"), "total");
    json_decref(nodes);
    return cpus;
}

size_t window_open(weir_pool *pool)
{
    double cpus = count_cpus(pool);
    ceiling = (size_t)MIN(CEILING_MIN + CEILING_PER_CPU * cpus, CEILING_MAX);
    window = (size_t)MIN(FIRST_MIN + cpus, ceiling);

    json_t *status = cli_report(pool, "status");
    output_budget_size = json_integer_at(json_object_get(status, "shared_memory"), "total") / 4;
    json_decref(status);
    return ceiling;
}

size_t window_now(void)
{
    return window;
}

static void grow(size_t count)
{
    window = MIN(MIN(window + count, ceiling), 1 + output_budget_size / largest_output_size);
}

void window_note_result(const weir_result *result)
{
    largest_output_size = MAX(largest_output_size, result->size + result->stderr_size);
    grow(1);
}

void window_note_silence(weir_pool *pool, weir_task newest)
{
    if (window < ceiling && cli_task_info(pool, newest).state == WEIR_RUNNING)
        grow(window);
}
