// What a C programmer would write instead. It counts no resources, applies no caps, and hangs if a
// process dies at the wrong moment.
#include "perf/mutex.h"

#include <pthread.h>
#include <sys/mman.h>

#include "perf/support.h"

enum { SLOTS = 2 * WINDOW, TASKS = 0, RESULTS = 1 };

static struct ring {
    _Alignas(128) pthread_mutex_t lock;
    pthread_cond_t filled;
    unsigned head;
    unsigned tail;
    struct message slots[SLOTS];
} * rings;

static void put(struct ring *ring, const struct message *message)
{
    pthread_mutex_lock(&ring->lock);
    ring->slots[ring->tail++ % SLOTS] = *message;
    pthread_mutex_unlock(&ring->lock);
    pthread_cond_signal(&ring->filled);
}

static int take(struct ring *ring, int64_t timeout_ns, struct message *messages, int max)
{
    pthread_mutex_lock(&ring->lock);
    while (ring->head == ring->tail && timeout_ns == WEIR_FOREVER)
        pthread_cond_wait(&ring->filled, &ring->lock);
    if (ring->head == ring->tail && timeout_ns > 0) {
        struct timespec end = clock_timespec(clock_now_ns() + timeout_ns);
        pthread_cond_clockwait(&ring->filled, &ring->lock, CLOCK_MONOTONIC, &end);
    }

    int count = 0;
    while (count < max && ring->head != ring->tail)
        messages[count++] = ring->slots[ring->head++ % SLOTS];
    pthread_mutex_unlock(&ring->lock);
    return count;
}

static void start(struct contender *self)
{
    pthread_mutexattr_t lock;
    pthread_condattr_t condition;
    pthread_mutexattr_init(&lock);
    pthread_mutexattr_setpshared(&lock, PTHREAD_PROCESS_SHARED);
    pthread_condattr_init(&condition);
    pthread_condattr_setpshared(&condition, PTHREAD_PROCESS_SHARED);

    rings = perf_map_shared(2 * sizeof *rings);
    for (int i = 0; i < 2; i++) {
        pthread_mutex_init(&rings[i].lock, &lock);
        pthread_cond_init(&rings[i].filled, &condition);
    }

    for (self->process_count = 0; self->process_count < plan.workers; self->process_count++) {
        self->processes[self->process_count] = perf_fork();
        for (struct message message; self->processes[self->process_count] == 0;) {
            take(&rings[TASKS], WEIR_FOREVER, &message, 1);
            put(&rings[RESULTS], &message);
        }
    }
}

static void send_one(struct contender *self, const struct message *message)
{
    (void)self;
    put(&rings[TASKS], message);
}

static int receive_some(struct contender *self, int64_t timeout_ns, struct message *messages,
                        int max)
{
    (void)self;
    return take(&rings[RESULTS], timeout_ns, messages, max);
}

static void stop(struct contender *self)
{
    for (int i = 0; i < self->process_count; i++)
        perf_kill(self->processes[i]);
    munmap(rings, 2 * sizeof *rings);
}

struct contender mutex_queue(void)
{
    return (struct contender){.name = "mutex queue",
                              .open = start,
                              .send = send_one,
                              .receive = receive_some,
                              .close = stop};
}
