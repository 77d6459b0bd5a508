// PUSH and PULL sockets over ipc://, with no broker.
#include <unistd.h>
#include <zmq.h>

#include "perf/peers/peers.h"
#include "perf/support.h"

static void *outgoing;
static void *incoming;

static void *open_socket(void *context, int type, pid_t client, const char *name)
{
    char address[64];
    snprintf(address, sizeof address, "ipc://@weir-bench-%d-%s", client, name);
    void *socket = zmq_socket(context, type);
    if ((getpid() == client ? zmq_bind : zmq_connect)(socket, address) < 0)
        perf_fail("ZeroMQ: %m");
    return socket;
}

static void send_one(struct contender *self, const struct message *message)
{
    (void)self;
    if (zmq_send(outgoing, message, sizeof *message, 0) < 0)
        perf_fail("ZeroMQ: %m");
}

static int receive_some(struct contender *self, int64_t timeout_ns, struct message *messages,
                        int max)
{
    (void)self, (void)timeout_ns;
    int count = 0;
    while (count < max &&
           zmq_recv(incoming, &messages[count], sizeof *messages, count ? ZMQ_DONTWAIT : 0) > 0)
        count++;
    return count;
}

_Noreturn static void echo_forever(void)
{
    for (;;) {
        struct message message;
        receive_some(NULL, WEIR_FOREVER, &message, 1);
        send_one(NULL, &message);
    }
}

struct contender zeromq_pipeline(void)
{
    struct contender self = {.name = "ZeroMQ", .send = send_one, .receive = receive_some};
    pid_t client = getpid();
    while (getpid() == client && self.process_count < plan.workers)
        self.processes[self.process_count++] = perf_fork();

    void *context = zmq_ctx_new();
    bool is_worker = getpid() != client;
    outgoing = open_socket(context, ZMQ_PUSH, client, is_worker ? "results" : "tasks");
    incoming = open_socket(context, ZMQ_PULL, client, is_worker ? "tasks" : "results");
    if (is_worker)
        echo_forever();

    // A worker that came too soon connects again after 100 ms.
    perf_sleep(250 * MILLISECOND_NS);
    return self;
}
