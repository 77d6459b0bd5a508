#include "gateway/core/gateway.h"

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
#include "shm/client_slot.h"
#include "shm/doorbell.h"

enum { WATCHES_AT_ONCE_MAX = 64 };

weir_pool *pool;
const struct segment *segment;
const struct control *control;
const struct membership *membership;
struct gateway_slot *gateway_slot;
int64_t now_ns;

static struct link scheduler = {.socket = WORKER_SOCKET_FD};
static int watches;
static int64_t wake_ns;

int gateway_open(void)
{
    int error = weir_connect(NULL, &pool);
    if (error)
        return error;

    pool->is_gateways = true;
    segment = &pool->connection.segment;
    control = segment->control;
    membership = &control->membership;
    gateway_slot = &segment->shared->gateway_slot;
    client_slot_forward_to_gateway(&segment->shared->client_slots[pool->connection.client]);

    watches = epoll_create1(EPOLL_CLOEXEC);
    return watches < 0 ? error_system("cannot create an epoll set") : 0;
}

// Not exit(): its threads may be blocked on users' streams.
void gateway_exit(void)
{
    client_slot_leave(&segment->shared->client_slots[pool->connection.client]);
    _exit(EXIT_SUCCESS);
}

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
    if (gateway_slot && !gateway_slot->has_joined)
        text_copy(gateway_slot->remark, sizeof gateway_slot->remark, error_detail());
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

// The gate is shared memory, so it is written only when it changes.
void gateway_set_busy(bool is_busy)
{
    if (gateway_slot->is_busy != is_busy)
        gateway_slot->is_busy = is_busy;
}

bool gateway_sleep(struct pollfd *broker)
{
    enum { DOORBELL, WATCHES, BROKER };
    struct pollfd events[] = {
        [DOORBELL] = {.fd = segment->doorbells[DOORBELL_GATEWAY], .events = POLLIN},
        [WATCHES] = {.fd = watches, .events = POLLIN},
        [BROKER] = *broker,
    };
    struct timespec timeout = clock_timespec(MAX(MIN(wake_ns - clock_now_ns(), SECOND_NS), 0));
    ppoll(events, COUNT_OF(events), &timeout, NULL);

    now_ns = clock_now_ns();
    gateway_slot->pulse_ns = now_ns;
    wake_ns = NEVER_NS;
    doorbell_listen(segment, DOORBELL_GATEWAY);

    *broker = events[BROKER];
    return events[WATCHES].revents != 0;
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
void gateway_dispatch_watches(void)
{
    struct epoll_event event;
    for (int i = 0; i < WATCHES_AT_ONCE_MAX && epoll_wait(watches, &event, 1, 0) > 0; i++)
        ((struct watch *)event.data.ptr)->ready(event.data.ptr);
}
