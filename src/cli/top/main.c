// weir-top MILLISECONDS: what `weir top` runs.
#include <curses.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/macros.h"
#include "cli/fetch.h"
#include "cli/top/history.h"
#include "cli/top/screen.h"

#define FIRST_INTERVAL_NS (200 * MILLISECOND_NS)

// Draws until it is time to look again, anew at each key or change of size. False if it is to quit.
static bool show(const json_t *status, const json_t *nodes, int64_t end_ns)
{
    for (int64_t left_ns; (left_ns = end_ns - clock_now_ns()) > 0;) {
        screen_draw(status, nodes);
        int wait_ms = (int)(left_ns / MILLISECOND_NS) + 1;
        timeout(wait_ms);

        // With no terminal to read, getch() does not wait.
        int key = isatty(STDIN_FILENO) ? getch() : napms(wait_ms);
        if (key == 'q' || key == 'Q')
            return false;
    }
    return true;
}

int main(int argc, char **argv)
{
    int64_t interval_ns = MAX(strtol(argc > 1 ? argv[1] : "1000", NULL, 10), 1) * MILLISECOND_NS;
    weir_pool *pool;
    int error = weir_connect(NULL, &pool);
    if (!error)
        screen_open();

    // The first rates need two looks, so the second comes soon.
    bool goes_on = !error;
    for (int64_t wait_ns = MIN(interval_ns, FIRST_INTERVAL_NS); goes_on; wait_ns = interval_ns) {
        struct snapshot snapshot;
        error = fetch_snapshot(pool, &snapshot);
        if (!error)
            history_add(snapshot.metrics);
        goes_on = !error && show(snapshot.status, snapshot.nodes, clock_now_ns() + wait_ns);
        snapshot_free(&snapshot);
    }

    if (pool)
        endwin();
    if (error)
        fprintf(stderr, "weir: %s\n", weir_error_detail());
    weir_disconnect(pool);
    return error ? EXIT_FAILURE : EXIT_SUCCESS;
}
