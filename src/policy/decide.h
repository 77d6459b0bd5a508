// What to do next, and which leases must make way between tasks: policy_next().
#pragma once

#include "policy/model.h"

// Checks that no change which breaks a limit has gone unmarked.
void decide_check(const struct policy *policy);
