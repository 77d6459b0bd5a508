// A service around a decoder that segfaults on some files and hangs on others. It reads a file's
// name from each line of its input, and answers each as soon as it can. A bad file costs one
// worker, which the pool replaces.
//
//   cc decoder.c $(pkg-config --cflags --libs weir) -o decoder && ls *.rle | ./decoder
#include <err.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <weir.h>

enum { REQUESTS_MAX = 64, FILE_SIZE_MAX = 1 << 20 };

static weir_pool *pool;
static weir_queue *queue;
static char *names[REQUESTS_MAX]; // by tag
static int request_count;

static int check(int result)
{
    if (result < 0)
        errx(1, "%s", weir_error_detail());
    return result;
}

// The file is read straight into the pool's memory.
static void take_request(const char *name)
{
    FILE *file = fopen(name, "rb");
    if (!file) {
        printf("%s: cannot be read\n", name);
        return;
    }

    weir_task_options options = {.size = sizeof options};
    while (names[options.tag])
        options.tag++;
    names[options.tag] = strdup(name);
    request_count++;

    void *input;
    weir_task task;
    check(weir_reserve(queue, FILE_SIZE_MAX, &options, &input, &task));
    check(weir_commit(pool, task, fread(input, 1, FILE_SIZE_MAX, file)));
    fclose(file);
}

static void answer_requests(void)
{
    for (weir_result result; check(weir_wait_any(pool, 0, &result, 1)) > 0; request_count--) {
        if (result.status == WEIR_DONE)
            printf("%s: %zu bytes\n", names[result.tag], result.size);
        else
            printf("%s: rejected: %s\n", names[result.tag], result.message);

        free(names[result.tag]);
        names[result.tag] = NULL;
        check(weir_release(pool, result.task));
    }
}

int main(void)
{
    weir_queue_options options = {.size = sizeof options,
                                  .library = "./decoder.so",
                                  .function = "decode",
                                  .timeout_ns = 1000000000};
    check(weir_launch(NULL, &pool));
    check(weir_queue_open(pool, &options, &queue));

    // With no buffer, poll() sees all that is unread.
    setvbuf(stdin, NULL, _IONBF, 0);
    setvbuf(stdout, NULL, _IOLBF, 0);

    while (!feof(stdin) || request_count > 0) {
        bool listens = !feof(stdin) && request_count < REQUESTS_MAX;
        struct pollfd events[] = {{listens ? STDIN_FILENO : -1, POLLIN, 0},
                                  {check(weir_poll_fd(pool)), POLLIN, 0}};
        poll(events, 2, -1);

        char line[4096];
        if (events[0].revents && fgets(line, sizeof line, stdin)) {
            line[strcspn(line, "\r\n")] = '\0';
            take_request(line);
        }
        answer_requests();
    }
    weir_disconnect(pool);
    return 0;
}
