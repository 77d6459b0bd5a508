// A submitter publishes a task and then looks for a spinner. A spinner stops spinning and then
// looks for a task. Unless each store is fenced from the load that follows, both can miss, even on
// x86. Neither the model nor ThreadSanitizer knows of that, so here two cores try it, over and
// over.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "shm/channel.h"
#include "tests/bare/bare.h"

#define DURATION_NS (2 * SECOND_NS)

enum { WORKER = 1, STAGGER_MAX = 512 };

static _Alignas(128) atomic_uint begun, posted, looked;
static bool saw_task;

static void await(atomic_uint *step, unsigned round)
{
    while (*step != round)
        continue;
}

static void *look_out(void *context)
{
    struct channel *channel = context;
    for (unsigned round = 1, seed = 1;; round++) {
        await(&begun, round);
        int post = channel_add_spinner(channel, WORKER, SPINNER_FIRST);
        struct lane_front front;
        lane_peek(&segment, QUEUE, &front);
        posted = round;

        for (volatile int turns = rand_r(&seed) % STAGGER_MAX; turns > 0; turns--)
            continue;
        channel_remove_spinner(channel, WORKER, post);
        saw_task = lane_peek(&segment, QUEUE, &front) == LANE_READY;
        looked = round;
    }
    return NULL;
}

int main(void)
{
    bare_open();
    struct channel *channel = &segment.shared->channels[CHANNEL];
    pthread_create(&(pthread_t){0}, NULL, look_out, channel);

    int64_t end_ns = clock_now_ns() + DURATION_NS;
    for (unsigned round = 1; clock_now_ns() < end_ns; round++) {
        channel_set_wanted(channel, false);
        begun = round;
        await(&posted, round);
        weir_task task = bare_submit(0, sizeof(int));

        await(&looked, round);
        require(saw_task || channel->wanted, "one of the two sees the other");
        bare_release(task);
    }

    puts("1 passed, 0 failed");
    return EXIT_SUCCESS;
}
