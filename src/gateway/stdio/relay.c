#include "gateway/stdio/relay.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static bool is_source(const struct relay *relay)
{
    return relay->says == MESSAGE__KIND__INPUT || relay->says == MESSAGE__KIND__OUTPUT;
}

static void say(const struct relay *relay, uint64_t credit, const void *data, size_t size)
{
    Message message =
        *MESSAGE(NOTHING, .number = relay->outbound_task, .stream = relay->stream, .size = credit);
    message.kind = relay->says;
    if (relay->peer)
        memcpy(peer_write(relay->peer, &message, size), data, size);
}

void relay_close(struct relay *relay)
{
    gateway_close(&relay->fd);
    buffer_free(&relay->pending);
}

// A message with no data and no credit says that this end is over.
static void hang_up(struct relay *relay)
{
    say(relay, 0, "", 0);
    relay_close(relay);
}

static void read_some(struct relay *relay)
{
    static unsigned char data[64 * KIB];
    while (relay->fd >= 0 && relay->credit > 0) {
        ssize_t size = read(relay->fd, data, MIN(sizeof data, relay->credit));
        if (size < 0 && errno == EAGAIN)
            return;

        if (size > 0)
            say(relay, 0, data, size);
        else
            hang_up(relay);
        relay->credit -= MAX(size, 0);
    }
}

static void write_some(struct relay *relay)
{
    while (relay->fd >= 0 && buffer_size(&relay->pending) > 0) {
        ssize_t size =
            write(relay->fd, buffer_front(&relay->pending), buffer_size(&relay->pending));
        if (size < 0 && errno != EAGAIN)
            hang_up(relay);
        if (size < 0)
            return;

        buffer_consume(&relay->pending, size);
        relay->written += size;
        say(relay, size, "", 0);
    }

    // The other end of a socket closes it when it has passed everything on.
    char byte;
    if (relay->fd >= 0 && relay->is_ending &&
        (shutdown(relay->fd, SHUT_WR) < 0 || read(relay->fd, &byte, 1) == 0 || errno != EAGAIN))
        relay_close(relay);
}

static void on_ready(struct watch *watch)
{
    struct relay *relay = LIST_OWNER(watch, struct relay, watch);
    if (is_source(relay))
        read_some(relay);
    else
        write_some(relay);
}

struct relay relay_make(struct peer *peer, uint64_t outbound_task, int stream, Message__Kind says)
{
    // Input is held back until the command has started, since a refusal could not give it back.
    return (struct relay){.watch = {on_ready},
                          .peer = peer,
                          .outbound_task = outbound_task,
                          .stream = stream,
                          .says = says,
                          .fd = -1,
                          .credit = says == MESSAGE__KIND__OUTPUT ? RELAY_WINDOW_SIZE : 0};
}

void relay_attach(struct relay *relay, int fd)
{
    relay->fd = fd;
    fcntl(fd, F_SETFL, O_NONBLOCK);
    gateway_watch(fd, &relay->watch);
}

void relay_on_message(struct relay *relay, const Message *message, struct body body)
{
    if (relay->fd < 0)
        return;

    if (is_source(relay) && message->size == 0)
        relay_close(relay);
    else if (is_source(relay))
        relay->credit += message->size;
    else if (body.size == 0)
        relay->is_ending = true;
    else
        memcpy(buffer_extend(&relay->pending, body.size), body.bytes, body.size);
    on_ready(&relay->watch);
}

void relay_drain(struct relay *relay)
{
    relay->credit = MAX(fcntl(relay->fd, F_GETPIPE_SZ), 0);
    read_some(relay);
}

void relay_end(struct relay *relay)
{
    relay->peer = NULL;
    relay->is_ending = true;
    write_some(relay);
}
