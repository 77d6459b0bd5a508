// weir-gateway: the loop, which the scheduler starts in a pool that joins a cluster. It is also
// what `weir keygen` runs, so that only this program needs the cluster's libraries.
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "gateway/admin/requests.h"
#include "gateway/core/gateway.h"
#include "gateway/inbound/bundles.h"
#include "gateway/inbound/queues.h"
#include "gateway/inbound/tasks.h"
#include "gateway/membership/heartbeat.h"
#include "gateway/membership/peers.h"
#include "gateway/outbound/channels.h"
#include "gateway/outbound/tasks.h"
#include "gateway/transport/broker.h"

#define FAREWELL_NS (300 * MILLISECOND_NS)

// Sleeps until there is something to do, and takes in what has come.
static void listen_to_all(void)
{
    struct pollfd broker = broker_events();
    bool has_ready_watches = gateway_sleep(&broker);

    peers_expire();
    broker_read(broker.revents & ~POLLOUT, peers_receive);
    if (has_ready_watches)
        gateway_dispatch_watches();
    peers_read_own_messages();
    inbound_tasks_announce();
    outbound_tasks_announce();
}

static void speak_to_all(void)
{
    peers_transmit();
    broker_flush();
    outbound_tasks_announce();
    gateway_set_busy(outbound_tasks_exist() || inbound_tasks_exist() || peers_have_undelivered());
}

// Guests that have not started go back to their origins unharmed.
static void say_farewell(void)
{
    int64_t end_ns = now_ns + FAREWELL_NS;
    do {
        inbound_tasks_withdraw_all(NULL);
        inbound_tasks_step();
        speak_to_all();
        gateway_wake_by(peers_have_undelivered() ? end_ns : now_ns);
        listen_to_all();
    } while (peers_have_undelivered() && gateway_slot->is_connected && now_ns < end_ns);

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
    if (gateway_open() < 0 || peers_open() < 0 || inquiries_open() < 0)
        gateway_fail();

    now_ns = clock_now_ns();
    peers_expire();
    while (control->phase != POOL_ENDED) {
        inbound_tasks_step();
        inbound_queues_step();
        inbound_bundles_step();
        heartbeat_step();
        outbound_tasks_step();
        outbound_channels_step();
        inquiries_step();
        speak_to_all();

        if (!gateway_slot->has_joined && self->heartbeat->phase != HEARTBEAT__PHASE__JOINING)
            gateway_slot->has_joined = true;
        listen_to_all();
    }

    if (self->heartbeat)
        say_farewell();
    gateway_exit();
}
