// weir-gateway: the loop, which the scheduler starts in a pool that joins a cluster. It is also
// what `weir keygen` runs, so that only this program needs the cluster's libraries.
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "client/handle.h"
#include "gateway/annexes.h"
#include "gateway/broker.h"
#include "gateway/flights.h"
#include "gateway/gateway.h"
#include "gateway/guests.h"
#include "gateway/heartbeat.h"
#include "gateway/inquiries.h"
#include "gateway/lodgings.h"
#include "shm/desk.h"
#include "shm/doorbell.h"

#define FAREWELL_NS (300 * MILLISECOND_NS)

enum { WATCHES_AT_ONCE_MAX = 64 };

weir_pool *pool;
const struct segment *segment;
const struct books *books;
const struct membership *membership;
struct gate *gate;
int64_t now_ns;

static struct link scheduler = {.socket = WORKER_SOCKET_FD};
static int watches;
static int64_t wake_ns;

void gateway_log(const char *format, ...)
{
    char text[2 * MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    // A newline in a name must not begin a line of the log.
    char line[sizeof text];
    dprintf(STDERR_FILENO, "%s\n", text_escape(line, sizeof line, text, strlen(text)));
}

void gateway_fail(void)
{
    gateway_log("%s", error_detail());
    if (gate && !gate->has_joined)
        text_copy(gate->remark, sizeof gate->remark, error_detail());
    _exit(EXIT_FAILURE);
}

void *gateway_allocate(size_t size)
{
    void *memory = calloc(1, size + (size == 0));
    if (!memory) {
        error_describe("out of memory");
        gateway_fail();
    }
    return memory;
}

int gateway_ask(struct request *request, uint64_t *value, struct fds *received)
{
    int error = link_ask(&scheduler, request, NULL, value, received);
    if (error == WEIR_ECLOSED)
        gateway_fail();
    return error;
}

void gateway_wake_by(int64_t time_ns)
{
    wake_ns = MIN(wake_ns, time_ns);
}

void gateway_watch(int fd, struct watch *watch)
{
    struct epoll_event event = {EPOLLIN | EPOLLOUT | EPOLLET, {.ptr = watch}};
    if (epoll_ctl(watches, EPOLL_CTL_ADD, fd, &event) < 0) {
        error_describe_errno("cannot watch a descriptor");
        gateway_fail();
    }
}

void gateway_close(int *fd)
{
    if (*fd >= 0)
        epoll_ctl(watches, EPOLL_CTL_DEL, *fd, NULL);
    file_close(fd);
}

// One at a time, since each may free another's watch.
static void dispatch_watches(void)
{
    struct epoll_event event;
    for (int i = 0; i < WATCHES_AT_ONCE_MAX && epoll_wait(watches, &event, 1, 0) > 0; i++)
        ((struct watch *)event.data.ptr)->ready(event.data.ptr);
}

// Sleeps until there is something to do, and takes in what has come.
static void listen_to_all(void)
{
    enum { DOORBELL, WATCHES, BROKER };
    struct pollfd events[] = {
        {segment->doorbells[DOOR_GATEWAY], POLLIN, 0}, {watches, POLLIN, 0}, broker_events()};
    struct timespec timeout = clock_timespec(MAX(MIN(wake_ns - clock_now_ns(), SECOND_NS), 0));
    ppoll(events, COUNT_OF(events), &timeout, NULL);

    now_ns = clock_now_ns();
    gate->pulse_ns = now_ns;
    wake_ns = NEVER_NS;
    doorbell_listen(segment, DOOR_GATEWAY);

    peers_expire();
    broker_read(events[BROKER].revents & ~POLLOUT, peers_receive);
    if (events[WATCHES].revents)
        dispatch_watches();
    peers_read_own_letters();
    guests_announce();
    flights_announce();
}

static void speak_to_all(void)
{
    peers_transmit();
    broker_flush();
    flights_announce();

    bool is_busy = flights_exist() || guests_exist() || peers_have_undelivered();
    if (gate->is_busy != is_busy)
        gate->is_busy = is_busy;
}

// Guests that have not started go back to their origins unharmed.
static void say_farewell(void)
{
    int64_t end_ns = now_ns + FAREWELL_NS;
    do {
        guests_withdraw_all(NULL);
        guests_tend();
        speak_to_all();
        gateway_wake_by(peers_have_undelivered() ? end_ns : now_ns);
        listen_to_all();
    } while (peers_have_undelivered() && gate->is_connected && now_ns < end_ns);

    heartbeat_leave();
}

static int open_gateway(void)
{
    int error = weir_connect(NULL, &pool);
    if (error)
        return error;

    pool->is_gateways = true;
    segment = &pool->connection.segment;
    books = segment->books;
    membership = &books->membership;
    gate = &segment->board->gate;
    desk_forward_to_gateway(&segment->board->desks[pool->connection.client]);

    watches = epoll_create1(EPOLL_CLOEXEC);
    return watches < 0 ? error_system("cannot create an epoll set") : peers_open() ?: inquiries_open();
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
    if (open_gateway() < 0)
        gateway_fail();

    now_ns = clock_now_ns();
    peers_expire();
    for (; books->phase != POOL_ENDED; listen_to_all()) {
        guests_tend();
        annexes_tend();
        lodgings_tend();
        heartbeat_tend();
        flights_tend();
        outlets_tend();
        inquiries_tend();
        speak_to_all();

        if (!gate->has_joined && self->heartbeat->phase != HEARTBEAT__PHASE__JOINING)
            gate->has_joined = true;
    }

    // Its threads may be blocked on users' streams.
    if (self->heartbeat)
        say_farewell();
    desk_leave(&segment->board->desks[pool->connection.client]);
    _exit(EXIT_SUCCESS);
}
