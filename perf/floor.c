#include "perf/floor.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "perf/support.h"
#include "shm/ring.h"

static struct line {
    APART struct eventcount eventcount;
} * lines;

enum { CLIENT };

static int hops;
static enum { SPINS, YIELDS, SLEEPS } waiting;
static bool has_ring;
static struct ring ring;
static uint32_t round_number;
static struct message sent;

static void give(int place, uint32_t number)
{
    atomic_store_explicit(&lines[place].eventcount.word, number, memory_order_release);
    if (waiting == SLEEPS)
        syscall(SYS_futex, &lines[place].eventcount.word, FUTEX_WAKE, 1);
}

static void await(int place, uint32_t number)
{
    struct eventcount *eventcount = &lines[place].eventcount;
    while (atomic_load_explicit(&eventcount->word, memory_order_acquire) != number) {
        if (waiting == SPINS)
            continue;
        if (waiting == YIELDS)
            sched_yield();
        else if (has_ring)
            ring_sleep(&ring, eventcount, number - 1);
        else
            syscall(SYS_futex, &eventcount->word, FUTEX_WAIT, number - 1, NULL);
    }
}

static void start(struct contender *self)
{
    lines = perf_map_shared(hops * sizeof *lines);
    round_number = 0;
    self->process_count = hops - 1;

    int place = hops - 1;
    while (place != CLIENT && (self->processes[place - 1] = perf_fork()) != 0)
        place--;
    has_ring = waiting == SLEEPS && ring_open(&ring, 1, RING_OP_FUTEX_WAIT);

    if (place == CLIENT)
        return;

    for (uint32_t number = 1;; number++) {
        await(place, number);
        give((place + 1) % hops, number);
    }
}

static void open_busy(struct contender *self)
{
    waiting = SPINS;
    start(self);
}

static void open_spinning(struct contender *self)
{
    waiting = YIELDS;
    start(self);
}

static void open_sleeping(struct contender *self)
{
    waiting = SLEEPS;
    start(self);
    self->name = hops > 2   ? "3-hop sleeping floor"
                 : has_ring ? "io_uring futex floor"
                            : "futex floor";
}

static void send_one(struct contender *self, const struct message *message)
{
    (void)self;
    give(CLIENT + 1, ++round_number);
    sent = *message;
}

static int receive_one(struct contender *self, int64_t timeout_ns, struct message *messages,
                       int max)
{
    (void)self, (void)timeout_ns, (void)max;
    await(CLIENT, round_number);
    *messages = sent;
    return 1;
}

static void stop(struct contender *self)
{
    for (int i = 0; i < self->process_count; i++)
        perf_kill(self->processes[i]);
    munmap(lines, hops * sizeof *lines);
    if (has_ring)
        ring_close(&ring);
}

struct contender floor_spinning(void)
{
    hops = 2;
    return (struct contender){.name = "spin+yield floor",
                              .open = open_spinning,
                              .send = send_one,
                              .receive = receive_one,
                              .close = stop};
}

struct contender floor_busy(void)
{
    struct contender contender = floor_spinning();
    contender.open = open_busy;
    return contender;
}

struct contender floor_sleeping(int hop_count)
{
    struct contender contender = floor_spinning();
    contender.open = open_sleeping;
    hops = hop_count;
    return contender;
}
