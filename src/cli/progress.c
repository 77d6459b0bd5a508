#include "cli/progress.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/cli.h"

#define INTERVAL_NS (100 * MILLISECOND_NS)

enum { BAR_WIDTH = 24 };

static bool is_shown;
static bool is_line_begun; // drawing would wipe it out

static void make_way(int fd, bool ends_line)
{
    if (is_shown)
        fputs("\r\033[K", stderr);
    is_shown = false;
    if (isatty(fd))
        is_line_begun = !ends_line;
}

void progress_clear(void)
{
    make_way(STDERR_FILENO, true);
}

// Whoever shares the stream may have made it non-blocking.
static bool await_room(int fd)
{
    return errno == EAGAIN && poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1) >= 0;
}

void progress_write(int fd, const char *data, size_t size)
{
    if (size > 0)
        make_way(fd, data[size - 1] == '\n');

    while (size > 0) {
        ssize_t written = write(fd, data, size);
        if (written >= 0) {
            data += written;
            size -= written;
        } else if (!await_room(fd)) {
            cli_warn("cannot write the output: %s", strerror(errno));
            exit(EXIT_FAILURE);
        }
    }
}

static void describe(FILE *line, uint64_t done, uint64_t failed, uint64_t total, double seconds)
{
    if (total > 0) {
        fputc('[', line);
        for (uint64_t i = 0; i < BAR_WIDTH; i++)
            fputc(i < done * BAR_WIDTH / total ? '#' : '.', line);
        fprintf(line, "] %" PRIu64 " of %" PRIu64, done, total);
    } else {
        fprintf(line, "%" PRIu64 " done", done);
    }

    if (failed > 0)
        fprintf(line, ", %" PRIu64 " failed", failed);
    if (done > 0)
        fprintf(line, ", %.1f a second", (double)done / seconds);
    if (done > 0 && total > done) {
        int64_t left = (int64_t)(seconds * (double)(total - done) / (double)done) + 1;
        fprintf(line, ", %" PRId64 ":%02d:%02d left", left / 3600, (int)(left / 60 % 60),
                (int)(left % 60));
    }
}

void progress_show(uint64_t done, uint64_t failed, uint64_t total)
{
    static int64_t start_ns;
    static int64_t shown_ns;
    int64_t now_ns = clock_now_ns();
    start_ns = start_ns ?: now_ns;
    if (is_line_begun || now_ns - MAX(shown_ns, start_ns) < INTERVAL_NS)
        return;
    shown_ns = now_ns;

    struct winsize size;
    char text[256] = "";
    bool is_wanted = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 &&
                     strcmp(getenv("TERM") ?: "dumb", "dumb") != 0;
    FILE *line = is_wanted ? fmemopen(text, sizeof text, "w") : NULL;
    if (!line)
        return;

    describe(line, done, failed, total, (double)(now_ns - start_ns) / SECOND_NS);
    fclose(line);
    fprintf(stderr, "\r%.*s\033[K", (size.ws_col ?: 80) - 1, text);
    is_shown = true;
}
