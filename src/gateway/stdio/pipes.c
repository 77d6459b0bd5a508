#include "gateway/stdio/pipes.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/file.h"
#include "gateway/stdio/relay.h"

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

    relay_attach(relay, ends[!relay->is_source]);
    return ends[relay->is_source];
}

struct pipes *pipes_open(const struct peer *peer, uint64_t task, Stdio kind, struct bytes input,
                         int ends[3])
{
    struct pipes *pipes = gateway_allocate(sizeof *pipes);
    struct relay *relays = pipes->relays;
    for (int i = 0; i < 3; i++)
        relay_open(&relays[i], peer, task, i, i != STDIN_FILENO, NULL);

    pipes->has_input = kind == STDIO__LOGGED;
    pipes->input = pipes->has_input ? file_seal("weir-input", input.data, input.size)
                                    : make_pipe(&relays[STDIN_FILENO]);
    lseek(pipes->input, 0, SEEK_SET);

    ends[STDIN_FILENO] = pipes->input;
    ends[STDOUT_FILENO] = make_pipe(&relays[STDOUT_FILENO]);
    ends[STDERR_FILENO] = kind == STDIO__SEPARATE ? make_pipe(&relays[STDERR_FILENO])
                                                  : fcntl(ends[STDOUT_FILENO], F_DUPFD_CLOEXEC, 0);
    return pipes;
}

bool pipes_have_input(const struct pipes *pipes)
{
    return pipes->has_input;
}

void pipes_ask_for_input(struct pipes *pipes)
{
    pipes->has_input = true;
    relay_ask_for_data(&pipes->relays[STDIN_FILENO]);
}

uint64_t pipes_close(struct pipes *pipes)
{
    int unread = 0;
    ioctl(pipes->input, FIONREAD, &unread);
    uint64_t written = pipes->relays[STDIN_FILENO].written;
    for (struct relay *relay = pipes->relays; relay < pipes->relays + 3; relay++) {
        if (relay->is_source)
            relay_drain(relay);
        relay_close(relay);
    }

    file_close(&pipes->input);
    free(pipes);
    return written - MIN((uint64_t)unread, written);
}
