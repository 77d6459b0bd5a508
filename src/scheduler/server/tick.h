// While anything is going on, the scheduler ticks. The ticks look at everything, and so make good
// whatever a dead or stopped process left unsaid. When nothing is, it sleeps with no timer at all.
#pragma once

#include <stdint.h>

void tick_if_due(void);

// When the next is due, after what has been marked as activity; or NEVER_NS.
int64_t tick_next_ns(void);
