// Foreground jobs through a gearmand that keeps its queue in memory. libgearman runs all the tasks
// that have been added together, so a window goes out as one batch.
#include <libgearman/gearman.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "perf/peers/peers.h"
#include "perf/support.h"

static gearman_client_st *client;
static struct message sent[WINDOW];
static struct message answers[WINDOW];
static int sent_count;
static int answer_count;

static void *echo(gearman_job_st *job, void *context, size_t *size, gearman_return_t *status)
{
    (void)context;
    *status = GEARMAN_SUCCESS;
    return gearman_job_take_workload(job, size);
}

static _Noreturn void be_worker(void)
{
    gearman_worker_st *worker = gearman_worker_create(NULL);
    gearman_worker_add_server(worker, "127.0.0.1", GEARMAN_DEFAULT_TCP_PORT);
    gearman_worker_add_function(worker, "echo", 0, echo, NULL);
    for (;;)
        gearman_worker_work(worker);
}

static gearman_return_t on_answer(gearman_task_st *task)
{
    memcpy(&answers[answer_count++], gearman_task_data(task), sizeof *answers);
    return GEARMAN_SUCCESS;
}

static void send_one(struct contender *self, const struct message *message)
{
    (void)self;
    gearman_return_t status;
    sent[sent_count] = *message;
    gearman_client_add_task(client, NULL, NULL, "echo", NULL, &sent[sent_count++], sizeof *sent,
                            &status);
}

static int receive_some(struct contender *self, int64_t timeout_ns, struct message *messages,
                        int max)
{
    (void)self, (void)timeout_ns;
    if (answer_count == 0) {
        if (gearman_client_run_tasks(client) != GEARMAN_SUCCESS)
            perf_fail("Gearman: %s", gearman_client_error(client));
        sent_count = 0;
    }

    int count = MIN(max, answer_count);
    answer_count -= count;
    memcpy(messages, &answers[answer_count], count * sizeof *messages);
    return count;
}

// The port is free, since the benchmark has a network namespace to itself.
struct contender gearman_jobs(void)
{
    struct contender self = {.name = "Gearman", .send = send_one, .receive = receive_some};
    if ((self.processes[self.process_count++] = perf_fork()) == 0) {
        execlp("gearmand", "gearmand", "--listen=127.0.0.1", "--log-file=none", "--threads=1",
               NULL);
        perf_fail("cannot run gearmand: %m");
    }

    client = gearman_client_create(NULL);
    gearman_client_add_server(client, "127.0.0.1", GEARMAN_DEFAULT_TCP_PORT);
    gearman_client_add_options(client, GEARMAN_CLIENT_FREE_TASKS);
    gearman_client_set_complete_fn(client, on_answer);
    for (int tries = 0; tries < 500 && gearman_client_echo(client, "", 1) != GEARMAN_SUCCESS;
         tries++)
        perf_sleep(10 * MILLISECOND_NS);

    while (self.process_count <= plan.workers)
        if ((self.processes[self.process_count++] = perf_fork()) == 0)
            be_worker();
    return self;
}
