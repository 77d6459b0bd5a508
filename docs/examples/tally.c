// Sums the squares of 1 to 10. Tasks work out the squares, and an actor adds each one up when it is
// ready. A group makes sure that there is a CPU for both.
//
//   cc tally.c $(pkg-config --cflags --libs weir) -o tally && ./tally
#include <err.h>
#include <stdio.h>
#include <weir.h>

static int check(int result)
{
    if (result < 0)
        errx(1, "%s", weir_error_detail());
    return result;
}

int main(void)
{
    weir_pool *pool;
    weir_group group;
    weir_group_options bundles = {.size = sizeof bundles,
                                  .bundles = (const char *[]){"cpu=1", "cpu=1", NULL}};
    check(weir_connect(NULL, &pool));
    check(weir_group_create(pool, &bundles, &group));

    weir_queue *squares;
    weir_queue_options options = {
        .size = sizeof options, .library = "./tally.so", .function = "square", .group = group};
    check(weir_queue_open(pool, &options, &squares));

    weir_queue *tally;
    options.function = "add";
    options.setup = "start_tally";
    options.actor = true;
    options.bundle = 1;
    check(weir_queue_open(pool, &options, &tally));

    // A square can be released at once: it is kept for as long as its dependent needs it.
    for (long number = 1; number <= 10; number++) {
        weir_task square;
        weir_task sum;
        weir_task_options after = {.size = sizeof after, .after = &square, .after_count = 1};
        check(weir_submit(squares, &number, sizeof number, &square));
        check(weir_submit_with(tally, NULL, 0, &after, &sum));
        check(weir_release(pool, square));
    }

    long total = 0;
    for (int left = 10; left > 0; left--) {
        weir_result result;
        check(weir_wait_any(pool, WEIR_FOREVER, &result, 1));
        if (result.status != WEIR_DONE)
            errx(1, "%s", result.message);
        if (*(const long *)result.data > total)
            total = *(const long *)result.data;
    }

    printf("the sum is %ld\n", total);
    weir_disconnect(pool);
    return 0;
}
