// Time is int64_t nanoseconds on the monotonic clock, which a change of the date does not move.
#pragma once

#include <time.h>

#include "base/units.h"

static inline int64_t clock_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND_NS + now.tv_nsec;
}

static inline struct timespec clock_timespec(int64_t duration_ns)
{
    return (struct timespec){.tv_sec = duration_ns / SECOND_NS, .tv_nsec = duration_ns % SECOND_NS};
}

// The CPU time on a thread's or a process's clock; 0 if that has gone.
static inline int64_t clock_cpu_ns(clockid_t clock)
{
    struct timespec used = {0};
    clock_gettime(clock, &used);
    return used.tv_sec * SECOND_NS + used.tv_nsec;
}

// What to add to a reading of clock_now_ns() to have nanoseconds since 1970.
static inline int64_t clock_wall_offset_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * SECOND_NS + now.tv_nsec - clock_now_ns();
}
