#include "client/batching.h"

#include "base/macros.h"

#define STREAM_INTERVAL_NS (100 * MICROSECOND_NS) // the most, between results

enum { STREAK_MIN = 64, FRACTION = 4 };

void batching_await(struct batching *batching, int64_t submitted_ns)
{
    batching->youngest_ns = MAX(batching->youngest_ns, submitted_ns);
}

void batching_count(struct batching *batching, int64_t submitted_ns)
{
    batching->count++;
    batching_await(batching, submitted_ns);
}

int64_t batching_delay_ns(struct batching *batching, uint64_t backlog, int64_t now_ns)
{
    int64_t elapsed_ns = now_ns - batching->asked_ns;
    int64_t interval_ns = batching->count ? elapsed_ns / (int64_t)batching->count : NEVER_NS;
    uint64_t streak = interval_ns < STREAM_INTERVAL_NS ? batching->streak + batching->count : 0;

    // One old task among young ones is no backlog, so it takes two looks in a row to show one.
    int64_t age_ns = now_ns - batching->youngest_ns;
    int64_t period_ns = 0;
    if (streak >= STREAK_MIN)
        period_ns = MIN(MIN(age_ns, batching->age_ns), (int64_t)backlog * interval_ns) / FRACTION;

    // The last delay may have been cut short, or be another thread's.
    int64_t since_look_ns = MAX(elapsed_ns - batching->delay_ns, 0);
    int64_t delay_ns = MAX(MIN(period_ns, BATCHING_DELAY_MAX_NS) - since_look_ns, 0);
    *batching = (struct batching){now_ns, delay_ns, age_ns, .streak = streak};
    return delay_ns;
}
