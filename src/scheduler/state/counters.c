#include "scheduler/state/counters.h"

static struct counters *counters;
static uint64_t *last_serial;

void counters_start(struct counters *table, uint64_t *serial)
{
    counters = table;
    last_serial = serial;
}

void counters_add(size_t offset, uint64_t amount)
{
    *(uint64_t *)((char *)counters + offset) += amount;
}

uint64_t counters_next_serial(void)
{
    return ++*last_serial;
}
