// The lock-free code under ThreadSanitizer, with threads for processes. The workers run the real
// shift loop; this thread is a client, and another plays a scheduler that grants, urges and seizes.
// What is shown is that every plain read and write of a task or a block is ordered by the atomics.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/process.h"
#include "shm/bell.h"
#include "shm/block.h"
#include "shm/channel.h"
#include "shm/lease.h"
#include "shm/notices.h"
#include "shm/seat.h"
#include "workers/runners.h"
#include "workers/shift.h"

enum { WORKERS = 3, TASKS = 60000, WINDOW = 40, LARGE_SIZE = 256 };
enum { CLIENT = 1, QUEUE = 1, CHANNEL = 1 };

static struct segment segment;
static atomic_bool over;
static int runs[TASKS];

static void require(bool condition, const char *what)
{
    if (condition)
        return;
    fprintf(stderr, "FAILED: %s\n", what);
    abort();
}

static void add_slab(uint32_t unit, client_id client, unsigned size_class)
{
    struct books *books = segment.books;
    books->slabs.at[unit].client = client;
    books->slabs.at[unit].size_class = size_class;
    books->slabs.at[unit].next = books->clients.at[client].shelves[size_class];
    books->slabs.at[unit].units = 1;
    books->slabs.end = MAX(books->slabs.end, unit + 1);
    books->clients.at[client].shelves[size_class] = unit;
    slab_unseal(&segment, unit);
}

static void open_books(void)
{
    require(segment_create(&segment, 16 * MIB) >= 0, "a segment");
    struct books *books = segment.books;
    books->spin_ns = 5 * MICROSECOND_NS;
    books->workers.end = WORKERS + 1;
    books->queues.end = QUEUE + 1;
    books->queues.at[QUEUE] =
        (struct queue_entry){.live = true, .client = CLIENT, .channel = CHANNEL};
    books->lane_channels[QUEUE] = CHANNEL;

    add_slab(1, CLIENT, SIZE_CLASS_PAGE);
    add_slab(2, CLIENT, SIZE_CLASS_PAGE);
    add_slab(3, CLIENT_POOL, SIZE_CLASS_PAGE);
    add_slab(books->page_units + 1, CLIENT, block_size_class(LARGE_SIZE));
}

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
                             struct stock *stock)
{
    for (cell_id cell; (cell = notices_next(reader));) {
        weir_task id = task_in_cell(&segment, cell);
        union task_state held = task_state(task_at(&segment, id), id);
        if (held.phase != TASK_HELD)
            continue;

        require(lane_prepare(writer, stock), "a chunk");
        task_swap(task_at(&segment, id), held, task_next(held, TASK_QUEUED, writer->lane, 0));
        lane_push(writer, &segment, id);
        channel_alert(&segment, CHANNEL);
    }
}

static void *schedule(void *unused)
{
    struct stock stock;
    struct notice_reader reader = notices_reader(&stock);
    struct lane_writer writer = {.lane = lane_of_channel(CHANNEL)};
    stock_open(&stock, &segment, CLIENT_POOL);

    for (unsigned seed = 1; !over; usleep(50)) {
        struct seat *seat = &segment.board->seats[1 + rand_r(&seed) % WORKERS];
        if (lease_load(seat).state == LEASE_NONE)
            lease_offer(seat, CHANNEL);
        else if (rand_r(&seed) % 2)
            lease_seize(seat);
        else
            lease_urge(seat, LEASE_AFTER_TASK);
        requeue_referred(&reader, &writer, &stock);
    }

    for (worker_id worker = 1; worker <= WORKERS; worker++)
        lease_seize(&segment.board->seats[worker]);
    stock_close(&stock);
    return unused;
}

static void submit(struct stock *stock, struct lane_writer *writer, int number)
{
    weir_task id = task_draft(&segment, stock_take(stock));
    struct task *task = task_at(&segment, id);
    _Atomic block_id intent;
    task->queue = QUEUE;
    task->input_size = number % 3 ? TASK_INLINE_SIZE : LARGE_SIZE;
    if (task->input_size == LARGE_SIZE)
        task->input_block = block_take(&segment, CLIENT, block_size_class(LARGE_SIZE), id, &intent);

    int *words = (int *)task_input(&segment, id, 0, task->input_size);
    for (size_t i = 0; i < task->input_size / sizeof *words; i++)
        words[i] = number;

    require(lane_prepare(writer, stock), "a chunk");
    task_enter(task, TASK_QUEUED, QUEUE);
    lane_push(writer, &segment, id);
    channel_alert(&segment, CHANNEL);
}

static bool collect(struct stock *stock, cell_id cell)
{
    weir_task id = task_in_cell(&segment, cell);
    const struct task *task = task_at(&segment, id);
    if (task_state(task, id).phase != TASK_FINISHED)
        return false;

    // Through the writable view, since the sanitizer goes by addresses.
    const int *words = task->output_block ? task_output(&segment, id, task->output_size)
                                          : (const void *)task->bytes;
    require(runs[words[task->output_size / sizeof *words - 1]] == 1, "one run for each task");
    task_free(&segment, id);
    stock_give(stock, cell);
    return true;
}

static void be_client(void)
{
    struct stock stock;
    struct notice_reader reader = notices_reader(&stock);
    struct lane_writer writer = {.lane = QUEUE};
    struct bell *bell = &segment.board->desks[CLIENT].bell;
    stock_open(&stock, &segment, CLIENT);

    for (int sent = 0, received = 0; received < TASKS;) {
        while (sent < TASKS && sent - received < 1 + sent / 100 % WINDOW)
            submit(&stock, &writer, sent++);

        uint32_t ticket = bell_announce(bell);
        cell_id cell = notices_next(&reader);
        if (cell)
            received += collect(&stock, cell);
        else
            bell_sleep(bell, ticket, NEVER_NS);
    }
    stock_close(&stock);
}

int main(void)
{
    static struct worker workers[WORKERS + 1];
    pthread_t threads[WORKERS + 1];
    alarm(300);
    open_books();

    pthread_create(&threads[0], NULL, schedule, NULL);
    for (worker_id id = 1; id <= WORKERS; id++) {
        workers[id].segment = segment;
        workers[id].id = id;
        workers[id].seat = &segment.board->seats[id];
        workers[id].entry = &segment.books->workers.at[id];
        pthread_create(&threads[id], NULL, work, &workers[id]);
    }

    be_client();
    over = true;
    for (int i = 0; i <= WORKERS; i++)
        pthread_join(threads[i], NULL);

    puts("1 passed, 0 failed");
    return EXIT_SUCCESS;
}
