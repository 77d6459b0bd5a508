// Classes. One lasts as long as a channel has it, or the operator has given it a cap or a weight.
// A few hundred more are kept for their times.
#pragma once

#include "scheduler/settings.h"
#include "shm/control.h"

// For the keeper, before the first scheduler.
void classes_found(struct control *fresh, const struct settings *given);

// Finds or enters it.
int classes_find(const char *name, class_id *class);

int classes_set_cap(const char *name, int64_t cap);

// The lowest of the operator's cap and the open queues', or WEIR_NO_CAP.
int classes_cap(class_id class);

// Tells the policy the class's caps and weight, and how many of its tasks may be away.
void classes_announce(class_id class);

// Adds what the worker has recorded under its lease, which is ending, to its class.
void classes_count_times(worker_id worker);

// With those of the leases that it has now.
struct times classes_times(class_id class);

void classes_sweep(void);
