#include "shm/patience.h"

#include <sched.h>

#include "base/clock.h"
#include "base/macros.h"

#define BUSY_SPIN_NS (4 * MICROSECOND_NS)
#define SWITCHING_YIELD_NS (1 * MICROSECOND_NS)
#define SLOW_YIELD_NS (1 * MILLISECOND_NS)
#define YIELD_BAN_MIN_NS (2 * MILLISECOND_NS)
#define YIELD_BAN_MAX_NS (2 * SECOND_NS)

enum { TURNS_PER_CLOCK = 16, MISSES_MAX = 8 };

static void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

struct spin spin_begin(struct patience *patience, int64_t limit_ns)
{
    int64_t now_ns = clock_now_ns();
    int64_t budget_ns = patience->misses < MISSES_MAX ? limit_ns >> (patience->misses / 2) : 0;
    return (struct spin){
        .patience = patience,
        .limit_ns = limit_ns,
        .start_ns = now_ns,
        .end_ns = now_ns + budget_ns,
        .now_ns = now_ns,
    };
}

// Beside a busy stranger a yield gives away a whole time slice, where a sleeper would be woken at
// once. One slow yield bans yielding, for longer if it comes soon after the last ban.
static void ban_yields(struct patience *patience, int64_t start_ns, int64_t now_ns)
{
    bool again = start_ns - patience->yield_after_ns < patience->yield_ban_ns;
    patience->yield_ban_ns = again ? MIN(4 * patience->yield_ban_ns, YIELD_BAN_MAX_NS)
                                   : MAX(patience->yield_ban_ns / 2, YIELD_BAN_MIN_NS);
    patience->yield_after_ns = now_ns + patience->yield_ban_ns;
}

static bool yield(struct spin *spin)
{
    struct patience *patience = spin->patience;
    int64_t start_ns = spin->now_ns;
    if (start_ns < patience->yield_after_ns)
        return false;

    sched_yield();
    spin->now_ns = clock_now_ns();

    patience->crowded = spin->now_ns - start_ns > SWITCHING_YIELD_NS;
    if (spin->now_ns - start_ns > SLOW_YIELD_NS)
        ban_yields(patience, start_ns, spin->now_ns);
    return true;
}

bool spin_turn(struct spin *spin)
{
    if (spin->now_ns >= spin->end_ns)
        return false;

    // On a shared core the process that we wait for cannot run until we yield.
    if (spin->patience->crowded || spin->now_ns - spin->start_ns >= BUSY_SPIN_NS)
        return yield(spin);

    relax();
    if (++spin->turns % TURNS_PER_CLOCK == 0)
        spin->now_ns = clock_now_ns();
    return true;
}

void spin_end(struct spin *spin, bool slept)
{
    // A wait that slept includes the time it took to wake, which spinning would have saved.
    bool missed = slept && clock_now_ns() - spin->start_ns > 2 * spin->limit_ns;
    spin->patience->misses = missed ? MIN(spin->patience->misses + 1, MISSES_MAX) : 0;
}
