#include "client/cadence.h"

#include <stdbool.h>

#include "base/macros.h"
#include "base/units.h"

#define STREAM_INTERVAL_NS (100 * MICROSECOND_NS) // the most, between results
#define DELAY_MAX_NS MILLISECOND_NS

enum { STREAK_MIN = 64, AGE_FRACTION = 4 };

void cadence_count(struct cadence *cadence, int64_t submitted_ns)
{
    cadence->count++;
    cadence->youngest_ns = MAX(cadence->youngest_ns, submitted_ns);
}

int64_t cadence_next_look_ns(struct cadence *cadence, int64_t submitted_ns, int64_t now_ns)
{
    bool streams = now_ns - cadence->looked_ns < (int64_t)cadence->count * STREAM_INTERVAL_NS;
    uint64_t streak = streams ? cadence->streak + cadence->count : 0;

    // One old task among young ones is no backlog, so it takes two looks in a row to show one.
    int64_t age_ns = now_ns - MAX(cadence->youngest_ns, submitted_ns);
    int64_t delay_ns = MIN(MIN(age_ns, cadence->age_ns) / AGE_FRACTION, DELAY_MAX_NS);
    int64_t look_ns = streak < STREAK_MIN ? now_ns : MAX(now_ns, cadence->looked_ns + delay_ns);

    *cadence = (struct cadence){.looked_ns = look_ns, .age_ns = age_ns, .streak = streak};
    return look_ns;
}
