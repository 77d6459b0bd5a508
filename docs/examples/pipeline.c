// A pipeline: tasks on the CPUs extract features from each argument, and an actor that holds a
// quarter of a GPU scores them. Its model is loaded once, and other programs can share it by its
// name.
//
//   cc pipeline.c $(pkg-config --cflags --libs weir) -o pipeline && ./pipeline some words
#include <err.h>
#include <stdio.h>
#include <string.h>
#include <weir.h>

static int check(int result)
{
    if (result < 0)
        errx(1, "%s", weir_error_detail());
    return result;
}

int main(int argc, char **argv)
{
    weir_pool *pool;
    weir_queue *extractors;
    weir_queue *model;
    weir_queue_options extracting = {
        .size = sizeof extracting, .library = "./pipeline.so", .function = "extract"};
    weir_queue_options inferring = {
        .size = sizeof inferring,
        .library = "./pipeline.so",
        .function = "infer",
        .setup = "load_model",
        .needs = "cpu=0,gpu=0.25",
        .actor_name = "model",
        .restarts = 3,
        .retries = 1,
        .fail_if_infeasible = true,
    };
    check(weir_connect(NULL, &pool));
    check(weir_queue_open(pool, &extracting, &extractors));
    check(weir_queue_open(pool, &inferring, &model));

    // The features never come back here: the actor reads them where they were written.
    for (int i = 1; i < argc; i++) {
        weir_task features;
        weir_task score;
        weir_task_options options = {
            .size = sizeof options, .tag = i, .after = &features, .after_count = 1};
        check(weir_submit(extractors, argv[i], strlen(argv[i]), &features));
        check(weir_submit_with(model, NULL, 0, &options, &score));
        check(weir_release(pool, features));
    }

    for (int left = argc - 1; left > 0; left--) {
        weir_result result;
        check(weir_wait_any(pool, WEIR_FOREVER, &result, 1));
        if (result.status != WEIR_DONE)
            errx(1, "%s", result.message);
        printf("%s: %s\n", argv[result.tag], (const char *)result.data);
        check(weir_release(pool, result.task));
    }
    weir_disconnect(pool);
    return 0;
}
