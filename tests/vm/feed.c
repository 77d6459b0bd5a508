// usage: feed NEEDS MIB
// Gives `wc -c` so much input in the default pool, and prints its answer or why it gave none.
#include <stdio.h>
#include <stdlib.h>

#include <weir.h>

int main(int argc, char **argv)
{
    if (argc != 3)
        return EXIT_FAILURE;

    weir_queue_options options = {.size = sizeof options,
                                  .command = (const char *const[]){"wc", "-c", NULL},
                                  .needs = argv[1],
                                  .timeout_ns = 60 * (int64_t)1e9};
    size_t size = strtoul(argv[2], NULL, 10) << 20;
    char *input = calloc(size, 1);
    weir_pool *pool;
    weir_queue *queue;
    weir_task task;
    weir_result result = {0};
    bool has_failed =
        !input || weir_connect(NULL, &pool) || weir_queue_open(pool, &options, &queue) ||
        weir_submit(queue, input, size, &task) || weir_wait(pool, task, WEIR_FOREVER, &result);
    free(input);
    fwrite(result.data ?: "", 1, result.size, stdout);
    return has_failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
