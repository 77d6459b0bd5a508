// The lock-free code under ThreadSanitizer, with threads for processes. The workers run the real
// shift loop; this thread is a client, and another plays a scheduler that grants, urges and seizes.
// What is shown is that every plain read and write of a task or a block is ordered by the atomics.
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "shm/bell.h"
#include "shm/channel.h"
#include "shm/lease.h"
#include "shm/notices.h"
#include "tests/bare/bare.h"
#include "workers/runners.h"
#include "workers/shift.h"

enum { TASKS = 60000, WINDOW = 40 };

static atomic_bool over;
static int runs[TASKS];

static int count_and_echo(weir_call *call, const void *input, size_t size)
{
    runs[*(const int *)input]++;
    memcpy(weir_output(call, size), input, size);
    return 0;
}

static bool has_orders(void *worker)
{
    return over || lease_load(((struct worker *)worker)->seat).state != LEASE_NONE;
}

static void *work(void *context)
{
    struct worker *worker = context;
    struct runner runner;
    runner_for_function(&runner, count_and_echo, NULL);

    while (!over) {
        union lease lease = lease_load(worker->seat);
        if (lease.state == LEASE_NONE)
            worker_sleep(worker, has_orders, worker);
        else
            require(shift_work(worker, &runner, lease.channel), "a shift");
    }
    return NULL;
}

static void requeue_referred(struct notice_reader *reader, struct lane_writer *writer,
                             struct stock *own)
{
    for (cell_id cell; (cell = notices_next(reader));) {
        weir_task id = task_in_cell(&segment, cell);
        union task_state held = task_state(task_at(&segment, id), id);
        if (held.phase != TASK_HELD)
            continue;

        require(lane_prepare(writer, own), "a chunk");
        task_swap(task_at(&segment, id), held, task_next(held, TASK_QUEUED, writer->lane, 0));
        lane_push(writer, &segment, id);
        channel_alert(&segment, CHANNEL);
    }
}

static void *schedule(void *unused)
{
    struct stock own;
    struct notice_reader reader = notices_reader(&own);
    struct lane_writer writer = {.lane = lane_of_channel(CHANNEL)};
    stock_open(&own, &segment, CLIENT_POOL);

    for (unsigned seed = 1; !over; usleep(50)) {
        struct seat *seat = &segment.board->seats[1 + rand_r(&seed) % WORKERS];
        if (lease_load(seat).state == LEASE_NONE)
            lease_offer(seat, CHANNEL);
        else if (rand_r(&seed) % 2)
            lease_seize(seat);
        else
            lease_urge(seat, LEASE_AFTER_TASK);
        requeue_referred(&reader, &writer, &own);
    }

    for (worker_id worker = 1; worker <= WORKERS; worker++)
        lease_seize(&segment.board->seats[worker]);
    stock_close(&own);
    return unused;
}

// As weir_wait() does, without a notice to order the reads.
static void watch(weir_task id)
{
    const struct task *task = task_at(&segment, id);
    while (task_state(task, id).phase != TASK_FINISHED)
        sched_yield();
    require(task->output_size == TASK_INLINE_SIZE, "a whole output");
}

static bool collect(cell_id cell)
{
    weir_task id = task_in_cell(&segment, cell);
    const struct task *task = task_at(&segment, id);
    if (task_state(task, id).phase != TASK_FINISHED)
        return false;

    // Through the writable view, since the sanitizer goes by addresses.
    const int *words = task->output_block ? task_output(&segment, id, task->output_size)
                                          : (const void *)task->bytes;
    require(runs[words[task->output_size / sizeof *words - 1]] == 1, "one run for each task");
    bare_release(id);
    return true;
}

static void be_client(void)
{
    struct notice_reader reader = notices_reader(&stock);
    struct bell *bell = &segment.board->desks[CLIENT].bell;

    for (int sent = 0, received = 0; received < TASKS;) {
        for (; sent < TASKS && sent - received < 1 + sent / 100 % WINDOW; sent++) {
            weir_task id = bare_submit(sent, sent % 3 ? TASK_INLINE_SIZE : LARGE_SIZE);
            if (sent % 300 == 1)
                watch(id);
        }

        uint32_t ticket = bell_announce(bell);
        cell_id cell = notices_next(&reader);
        if (cell)
            received += collect(cell);
        else
            bell_sleep(bell, ticket, NEVER_NS);
    }
}

int main(void)
{
    pthread_t threads[WORKERS + 1];
    alarm(300);
    bare_open();

    pthread_create(&threads[0], NULL, schedule, NULL);
    for (worker_id id = 1; id <= WORKERS; id++)
        pthread_create(&threads[id], NULL, work, &workers[id]);

    be_client();
    over = true;
    for (int i = 0; i <= WORKERS; i++)
        pthread_join(threads[i], NULL);

    puts("1 passed, 0 failed");
    return EXIT_SUCCESS;
}
