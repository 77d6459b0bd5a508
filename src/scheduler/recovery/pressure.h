// Ends tasks when the host, the cgroup or the pool's own limit is about to run out of memory, so
// that the kernel does not have to choose.
#pragma once

#include <stdint.h>
#include <weir.h>

void pressure_tick(void);

// What counts against the setting memory_limit.
uint64_t pressure_pool_size(void);

// Kills a running task at once, as WEIR_OUT_OF_MEMORY.
void pressure_end_task(weir_task id, const char *message);
