#include "shm/backoff.h"

#include <sched.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/macros.h"

#define BUSY_SPIN_NS (4 * MICROSECOND_NS)
#define TIMER_SLACK_NS (50 * MICROSECOND_NS) // the kernel adds this to a sleep
#define SLOW_YIELD_NS (1 * MILLISECOND_NS)
#define SMOOTH_NS (20 * MILLISECOND_NS)
#define YIELD_BAN_MIN_NS (2 * MILLISECOND_NS)
#define YIELD_BAN_MAX_NS (2 * SECOND_NS)

enum {
    TURNS_PER_CLOCK = 16,
    YIELDS_PER_CHECK = 16,
    MISSES_MAX = 8,
    MISSES_PER_TRIAL = 64,
    SMOOTH_WAITS = 50
};

static void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

struct spin spin_begin(struct backoff *backoff, int64_t limit_ns)
{
    int64_t now_ns = clock_now_ns();

    // Two that both sleep make each other's waits long, so now and then one tries staying awake.
    unsigned misses = backoff->misses % MISSES_PER_TRIAL ? backoff->misses : 0;
    int64_t budget_ns = misses < MISSES_MAX ? limit_ns >> (misses / 2) : 0;
    return (struct spin){
        .backoff = backoff,
        .limit_ns = limit_ns,
        .start_ns = now_ns,
        .end_ns = now_ns + budget_ns,
        .now_ns = now_ns,
    };
}

// Beside a busy stranger a yield gives away a whole time slice, where a sleeper would be woken at
// once. So a slow yield bans yielding, for longer each time. One that follows a long smooth run was
// more likely an accident, such as a daemon that ran once.
static void ban_yields(struct backoff *backoff, int64_t now_ns)
{
    backoff->yield_ban_ns =
        backoff->smooth >= SMOOTH_WAITS && now_ns - backoff->yield_after_ns >= SMOOTH_NS
            ? backoff->yield_ban_ns / 8
            : MIN(MAX(4 * backoff->yield_ban_ns, YIELD_BAN_MIN_NS), YIELD_BAN_MAX_NS);
    backoff->yield_after_ns = now_ns + backoff->yield_ban_ns;
    backoff->smooth = 0;
}

// Time alone would not tell another process from a slow kernel, or from the hypervisor.
static bool has_been_switched(struct backoff *backoff)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_THREAD, &usage);

    // Where nothing is counted, as in some sandboxes, it is safer to think so.
    bool switched =
        usage.ru_nivcsw != backoff->switch_count || usage.ru_nivcsw + usage.ru_nvcsw == 0;
    backoff->switch_count = usage.ru_nivcsw;
    return switched;
}

static void yield(struct spin *spin)
{
    struct backoff *backoff = spin->backoff;
    int64_t start_ns = spin->now_ns;
    sched_yield();
    spin->now_ns = clock_now_ns();

    if (!backoff->crowded || ++backoff->yield_count % YIELDS_PER_CHECK == 0)
        backoff->crowded = has_been_switched(backoff);
    if (backoff->crowded && spin->now_ns - start_ns > SLOW_YIELD_NS)
        ban_yields(backoff, spin->now_ns);
}

bool spin_turn(struct spin *spin)
{
    if (spin->now_ns >= spin->end_ns)
        return false;

    // On a shared core the process that we wait for cannot run until we yield. But if the core is
    // shared with a stranger, that process is probably on another, and may be about to answer.
    bool may_yield = spin->now_ns >= spin->backoff->yield_after_ns;
    bool has_spun = spin->now_ns - spin->start_ns >= BUSY_SPIN_NS;
    if (may_yield && (has_spun || spin->backoff->crowded)) {
        yield(spin);
        return true;
    }
    if (has_spun)
        return false;

    relax();
    if (++spin->turns % TURNS_PER_CLOCK == 0)
        spin->now_ns = clock_now_ns();
    return true;
}

void spin_end(struct spin *spin, bool slept)
{
    // A short sleep is no miss: spinning for a little longer would have saved it.
    bool missed = slept && clock_now_ns() - spin->start_ns > spin->limit_ns / 2;
    spin->backoff->misses = missed ? spin->backoff->misses + 1 : 0;
    spin->backoff->smooth +=
        spin->now_ns >= spin->backoff->yield_after_ns && spin->backoff->smooth < SMOOTH_WAITS;
}

void backoff_pause(struct backoff *backoff, int64_t limit_ns, int64_t duration_ns)
{
    if (duration_ns > TIMER_SLACK_NS) {
        struct timespec duration = clock_timespec(duration_ns - TIMER_SLACK_NS);
        nanosleep(&duration, NULL);
        return;
    }

    struct spin spin = spin_begin(backoff, MIN(limit_ns, duration_ns));
    while (spin_turn(&spin))
        continue;
}
