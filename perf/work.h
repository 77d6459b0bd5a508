// Work that takes CPU time and nothing else, for tasks and for plain loops alike.
#pragma once

#include <stdint.h>

#define WORK_VARIABLE "WEIR_PERF_STEPS"

// Each step waits for the last one's product, so its time does not depend on how it was compiled.
static inline void work_for(unsigned steps)
{
    for (uint64_t state = steps; steps > 0; steps--) {
        state *= state | 3;
        __asm__ volatile("" : "+r"(state));
    }
}
