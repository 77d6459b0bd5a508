// weir-gateway: the loop, which the scheduler starts in a pool that joins a cluster. It is also
// what `weir keygen` runs, so that only this program needs the cluster's libraries.
//
// Each folder is a layer, and uses only those above it:
//
//     core         the pool, the loop and its jobs
//     transport    frames, once and in order, through the broker
//     membership   the peers, their heartbeats, and the messages of cluster.proto
//     stdio        a command's streams
//     inbound      other nodes' work here       outbound   this node's work on others
//     admin        clients' questions
//     dispatch     which module gets each message, and the order of a round
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/invariant.h"
#include "gateway/admin/requests.h"
#include "gateway/dispatch/messages.h"
#include "gateway/inbound/bundles.h"
#include "gateway/inbound/queues.h"
#include "gateway/inbound/tasks.h"
#include "gateway/membership/heartbeat.h"
#include "gateway/outbound/outbound.h"
#include "gateway/outbound/results.h"
#include "gateway/outbound/tasks.h"
#include "gateway/transport/broker.h"

#define FAREWELL_NS (300 * MILLISECOND_NS)

static void check_invariants(void)
{
    peers_check();
    inbound_queues_check();
    inbound_tasks_check();
    outbound_check();
}

static void transmit(void)
{
    peers_transmit();
    results_announce();
    gateway_set_busy(outbound_tasks_exist() || inbound_tasks_exist() || peers_have_undelivered());
}

// Sleeps until there is something to do, and takes in what has come.
static void receive(void)
{
    struct pollfd broker = broker_events();
    loop_sleep(&broker);
    peers_receive(broker.revents & ~POLLOUT);
    loop_dispatch();
    results_announce();
}

static void (*const steps[])(void) = {
    inbound_tasks_step,
    inbound_queues_step,
    inbound_bundles_step,
    heartbeat_step,
    outbound_tasks_step,
    outbound_step,
    requests_step,
    transmit,
    receive,
};

// Inbound tasks that have not started go back to their origins unharmed.
static void say_farewell(void)
{
    int64_t end_ns = now_ns + FAREWELL_NS;
    do {
        inbound_tasks_withdraw_all();
        inbound_tasks_step();
        transmit();
        loop_wake_by(peers_have_undelivered() ? end_ns : now_ns);
        receive();
    } while (peers_have_undelivered() && gateway_slot()->is_connected && now_ns < end_ns);

    heartbeat_leave();
}

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], "--keygen") == 0) {
        if (seal_make_key(argv[2]) == 0)
            return EXIT_SUCCESS;
        gateway_log("weir: %s", error_detail());
        return EXIT_FAILURE;
    }
    if (!getenv(WORKER_VARIABLE)) {
        gateway_log("weir-gateway is started by a pool; see `weir start --help`");
        return EXIT_FAILURE;
    }

    signal(SIGPIPE, SIG_IGN);
    if (gateway_open() < 0 || loop_open() < 0 || peers_open(&message_handlers) < 0 ||
        requests_open() < 0)
        gateway_fail();

    do {
        for (size_t i = 0; i < COUNT_OF(steps); i++) {
            steps[i]();
            if (invariants_are_checked())
                check_invariants();
        }
    } while (control->phase != POOL_ENDED);

    say_farewell();
    gateway_exit();
}
