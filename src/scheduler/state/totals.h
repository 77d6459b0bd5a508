// The pool's resources: their numbers, names and totals. A name that a task needs and the pool
// lacks gets a total of 0, and is forgotten when no channel needs it any more.
#pragma once

#include "policy/policy.h"
#include "scheduler/sys/ambient.h"

// The first scheduler fills them in from the settings. Returns a new policy, which shares them out.
struct policy *totals_start(char (*name_table)[RESOURCE_NAME_SIZE], struct amounts *total_table,
                            _Atomic uint32_t *given_table, const struct policy_settings *rules);

static inline const struct amounts *totals_all(void)
{
    return &segment->control->totals;
}

static inline const char *totals_name(int resource)
{
    return segment->control->resource_names[resource];
}

int totals_read_needs(const char *text, struct amounts *needs);
int totals_set(const char *text);

// `needed` is not 0 for each resource that a channel needs.
void totals_sweep(const struct amounts *needed);
