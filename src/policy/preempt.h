// Preemption: which running tasks and reserved bundles must end, and for whom.
#pragma once

#include "policy/model.h"

// A new policy must know the claims before it grants anything.
void preempt_resume(struct policy *policy, int64_t now_ns);

struct decision preempt_next(struct policy *policy, int64_t now_ns);

// Leaves in policy->claimants those that still have claims, in pending order.
void preempt_sort_claimants(struct policy *policy);
