#include "client/cadence.h"

#include "base/macros.h"

#define STREAM_INTERVAL_NS (100 * MICROSECOND_NS) // the most, between results

enum { STREAK_MIN = 64, FRACTION = 4 };

void cadence_want(struct cadence *cadence, int64_t submitted_ns)
{
    cadence->youngest_ns = MAX(cadence->youngest_ns, submitted_ns);
}

void cadence_count(struct cadence *cadence, int64_t submitted_ns)
{
    cadence->count++;
    cadence_want(cadence, submitted_ns);
}

int64_t cadence_delay_ns(struct cadence *cadence, uint64_t backlog, int64_t now_ns)
{
    int64_t elapsed_ns = now_ns - cadence->asked_ns;
    int64_t interval_ns = cadence->count ? elapsed_ns / (int64_t)cadence->count : NEVER_NS;
    uint64_t streak = interval_ns < STREAM_INTERVAL_NS ? cadence->streak + cadence->count : 0;

    // One old task among young ones is no backlog, so it takes two looks in a row to show one.
    int64_t age_ns = now_ns - cadence->youngest_ns;
    int64_t period_ns = 0;
    if (streak >= STREAK_MIN)
        period_ns = MIN(MIN(age_ns, cadence->age_ns), (int64_t)backlog * interval_ns) / FRACTION;

    // The last delay may have been cut short, or be another thread's.
    int64_t since_look_ns = MAX(elapsed_ns - cadence->delay_ns, 0);
    int64_t delay_ns = MAX(MIN(period_ns, CADENCE_DELAY_MAX_NS) - since_look_ns, 0);
    *cadence = (struct cadence){now_ns, delay_ns, age_ns, .streak = streak};
    return delay_ns;
}
