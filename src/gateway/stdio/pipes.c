#include "gateway/stdio/pipes.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/file.h"
#include "gateway/stdio/relay.h"
#include "shm/envelope.h"

struct pipes {
    struct relay relays[3];
    int input; // the command's end, to see how much it has left unread
    bool has_input;
};

// Returns the command's end, or -1.
static int make_pipe(struct relay *relay)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;

    bool is_input = relay->stream == STDIN_FILENO;
    relay_attach(relay, ends[is_input]);
    return ends[!is_input];
}

static int seal_input(struct body envelope)
{
    struct contents contents;
    int fd = envelope_read(envelope.bytes, envelope.size, &contents)
                 ? file_seal("weir-input", contents.input, contents.input_size)
                 : -1;
    if (fd >= 0)
        lseek(fd, 0, SEEK_SET);
    return fd;
}

struct pipes *pipes_open(struct peer *peer, uint64_t outbound_task, Terms__Streams kind,
                         struct body envelope, int ends[3])
{
    struct pipes *pipes = gateway_allocate(sizeof *pipes);
    struct relay *relays = pipes->relays;
    relays[STDIN_FILENO] = relay_make(peer, outbound_task, STDIN_FILENO, MESSAGE__KIND__WANTED);
    relays[STDOUT_FILENO] = relay_make(peer, outbound_task, STDOUT_FILENO, MESSAGE__KIND__OUTPUT);
    relays[STDERR_FILENO] = relay_make(peer, outbound_task, STDERR_FILENO, MESSAGE__KIND__OUTPUT);

    pipes->has_input = kind == TERMS__STREAMS__LOGGED;
    pipes->input = pipes->has_input ? seal_input(envelope) : make_pipe(&relays[STDIN_FILENO]);
    ends[STDIN_FILENO] = pipes->input;
    ends[STDOUT_FILENO] = make_pipe(&relays[STDOUT_FILENO]);
    ends[STDERR_FILENO] = kind == TERMS__STREAMS__SEPARATE
                              ? make_pipe(&relays[STDERR_FILENO])
                              : fcntl(ends[STDOUT_FILENO], F_DUPFD_CLOEXEC, 0);
    return pipes;
}

bool pipes_have_input(const struct pipes *pipes)
{
    return pipes->has_input;
}

void pipes_ask_for_input(struct pipes *pipes)
{
    const struct relay *relay = &pipes->relays[STDIN_FILENO];
    pipes->has_input = true;
    SEND(relay->peer, WANTED, .number = relay->outbound_task, .size = RELAY_WINDOW_SIZE);
}

void pipes_on_message(struct pipes *pipes, const Message *message, struct body body)
{
    bool is_input = message->kind == MESSAGE__KIND__INPUT;
    if (message->stream < COUNT_OF(pipes->relays) && is_input == (message->stream == STDIN_FILENO))
        relay_on_message(&pipes->relays[message->stream], message, body);
}

uint64_t pipes_close(struct pipes *pipes)
{
    int unread = 0;
    ioctl(pipes->input, FIONREAD, &unread);
    uint64_t written = pipes->relays[STDIN_FILENO].written;
    for (int i = 0; i < 3; i++) {
        if (i != STDIN_FILENO)
            relay_drain(&pipes->relays[i]);
        relay_close(&pipes->relays[i]);
    }

    file_close(&pipes->input);
    free(pipes);
    return written - MIN((uint64_t)unread, written);
}
