#include "gateway/stdio/relay.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define WINDOW_SIZE (256 * KIB)

static struct map relays;

static uint64_t key_of(uint64_t task, unsigned number, bool is_source)
{
    return (task * 4 + number % 4) * 2 + is_source;
}

void relay_close(struct relay *relay)
{
    map_remove(&relays, &relay->entry);
    loop_close(&relay->fd);
    buffer_free(&relay->pending);
    relay->state = RELAY_CLOSED;
}

static void hang_up(struct relay *relay)
{
    if (relay->peer)
        SEND(relay->peer, stdio_close, .task = relay->task, .fd = relay->number,
             .is_by_source = relay->is_source);
    relay_close(relay);
}

static void read_some(struct relay *relay)
{
    static unsigned char data[64 * KIB];
    while (relay->state == RELAY_OPEN && relay->credit > 0) {
        ssize_t size = read(relay->fd, data, MIN(sizeof data, relay->credit));
        if (size == 0 || (size < 0 && errno != EAGAIN))
            hang_up(relay);
        if (size <= 0)
            return;

        const StdioData *message = MESSAGE(stdio_data, .task = relay->task, .fd = relay->number);
        memcpy(peer_write(relay->peer, &message->base, size), data, size);
        relay->credit -= size;
    }
}

static void write_some(struct relay *relay)
{
    struct buffer *pending = &relay->pending;
    while (buffer_size(pending) > 0) {
        ssize_t size = write(relay->fd, buffer_front(pending), buffer_size(pending));
        if (size < 0 && errno != EAGAIN)
            hang_up(relay);
        if (size < 0)
            return;

        buffer_consume(pending, size);
        relay->written += size;
        if (relay->peer)
            SEND(relay->peer, stdio_credit, .task = relay->task, .fd = relay->number, .size = size);
    }

    // The other end of a socket closes it when it has passed everything on.
    char byte;
    if (relay->state == RELAY_ENDING &&
        (shutdown(relay->fd, SHUT_WR) < 0 || read(relay->fd, &byte, 1) == 0 || errno != EAGAIN))
        relay_close(relay);
}

static void on_ready(struct watch *watch)
{
    struct relay *relay = LIST_OWNER(watch, struct relay, watch);
    if (relay->is_source)
        read_some(relay);
    else
        write_some(relay);
}

void relay_open(struct relay *relay, const struct peer *peer, uint64_t task, int number,
                bool is_source, void (*attach)(struct relay *relay))
{
    *relay = (struct relay){{on_ready},       .peer = peer,           .task = task,
                            .number = number, .is_source = is_source, .fd = -1,
                            .attach = attach};
    relay->credit = number == STDIN_FILENO ? 0 : WINDOW_SIZE;
    map_add(&relays, &relay->entry, peer, key_of(task, number, is_source));
}

void relay_attach(struct relay *relay, int fd)
{
    relay->state = RELAY_OPEN;
    relay->fd = fd;
    fcntl(fd, F_SETFL, O_NONBLOCK);
    loop_watch(fd, &relay->watch);
}

void relay_ask_for_data(const struct relay *relay)
{
    SEND(relay->peer, stdio_credit, .task = relay->task, .fd = relay->number, .size = WINDOW_SIZE);
}

void relay_drain(struct relay *relay)
{
    relay->credit = MAX(fcntl(relay->fd, F_GETPIPE_SZ), 0);
    read_some(relay);
}

static void end_sink(struct relay *relay)
{
    if (relay->state == RELAY_UNATTACHED) {
        relay_close(relay);
    } else if (relay->state == RELAY_OPEN) {
        relay->state = RELAY_ENDING;
        write_some(relay);
    }
}

void relay_end(struct relay *relay)
{
    map_remove(&relays, &relay->entry);
    relay->peer = NULL;
    end_sink(relay);
}

static struct relay *find(const struct peer *peer, uint64_t task, unsigned number, bool is_source)
{
    return MAP_FIND(&relays, peer, key_of(task, number, is_source), struct relay, entry);
}

static bool is_ready_for_use(struct relay *relay)
{
    if (relay && relay->state == RELAY_UNATTACHED && relay->attach)
        relay->attach(relay);
    return relay && relay->state == RELAY_OPEN;
}

void relay_on_data(const struct peer *peer, const StdioData *data, struct bytes body)
{
    struct relay *sink = find(peer, data->task, data->fd, false);
    if (is_ready_for_use(sink)) {
        memcpy(buffer_extend(&sink->pending, body.size), body.data, body.size);
        write_some(sink);
    }
}

void relay_on_credit(const struct peer *peer, const StdioCredit *credit)
{
    struct relay *source = find(peer, credit->task, credit->fd, true);
    if (is_ready_for_use(source)) {
        source->credit += credit->size;
        read_some(source);
    }
}

void relay_on_close(const struct peer *peer, const StdioClose *close)
{
    struct relay *relay = find(peer, close->task, close->fd, !close->is_by_source);
    if (relay && relay->is_source)
        relay_close(relay);
    else if (relay)
        end_sink(relay);
}
