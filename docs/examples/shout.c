// Submits one task to a running pool. It needs shout.so, which is built from shout_task.c.
//
//   cc shout.c $(pkg-config --cflags --libs weir) -o shout && ./shout hello
#include <stdio.h>
#include <string.h>
#include <weir.h>

int main(int argc, char **argv)
{
    const char *text = argc > 1 ? argv[1] : "hello";
    weir_queue_options options = {
        .size = sizeof options, .library = "./shout.so", .function = "shout", .cap = 4};
    weir_pool *pool;
    weir_queue *queue;
    weir_task task;
    weir_result result;

    if (weir_connect(NULL, &pool) || weir_queue_open(pool, &options, &queue) ||
        weir_submit(queue, text, strlen(text) + 1, &task) ||
        weir_wait(pool, task, WEIR_FOREVER, &result)) {
        fprintf(stderr, "%s\n", weir_error_detail());
        return 1;
    }

    puts(result.status == WEIR_DONE ? (const char *)result.data : result.message);
    weir_release(pool, task);
    weir_disconnect(pool);
    return result.status != WEIR_DONE;
}
