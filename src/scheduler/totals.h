// The pool's resources: their numbers, names and totals. A name that a task needs and the pool
// lacks gets a total of 0, and is forgotten when no channel needs it any more.
#pragma once

#include "scheduler/settings.h"
#include "shm/control.h"

// For the keeper, before the first scheduler.
void totals_found(struct control *fresh, const struct settings *given);

int totals_read_needs(const char *text, struct amounts *needs);
int totals_set(const char *text);
void totals_sweep(void);
