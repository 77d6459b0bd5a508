// Classes. One lasts as long as a channel has it, or the operator has given it a cap or a weight.
// A few hundred more are kept for their times.
#pragma once

#include "base/id_set.h"
#include "policy/policy.h"
#include "scheduler/sys/ambient.h"

// The first scheduler enters those of the settings.
void classes_start(struct class_table *given, struct policy *told);

#define FOR_EACH_CLASS(class) FOR_EACH_LIVE(class, segment->control->classes)

static inline const struct class_entry *classes_at(class_id class)
{
    return &segment->control->classes.at[class];
}

// Finds or enters it.
int classes_find(const char *name, class_id *class);

// The operator's.
int classes_set_cap(const char *name, int64_t cap);

// The lowest of its open queues', or WEIR_NO_CAP.
void classes_set_client_cap(class_id class, int cap);

// The lower of the two, or WEIR_NO_CAP.
int classes_cap(class_id class);

// Changes how many places under the client's cap are the gateway's.
void classes_add_outbound(class_id class, int change);
int classes_outbound(class_id class);

// Adds what `now` has gained since `before`.
void classes_add_times(class_id class, const struct times *now, const struct times *before);

void classes_sweep(const struct id_set *in_use);
void classes_check(void);
