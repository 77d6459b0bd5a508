// Numbers that only go up: the counters that reports show, and serials.
#pragma once

#include "shm/control.h"

void counters_start(struct counters *table, uint64_t *serial);

#define COUNTER_ADD(name, amount) counters_add(offsetof(struct counters, name), amount)
void counters_add(size_t offset, uint64_t amount);

// Higher than any that this scheduler or an earlier one has given out.
uint64_t counters_next_serial(void);
