// What time does to tasks: deadlines pass, time limits run out, and closed queues drain.
#pragma once

#include <stdbool.h>

// Returns whether the ticks must go on for them. deadlines_next_ns() needs none.
bool timers_tick(void);
