// Giving out what is free.
#pragma once

#include "policy/model.h"

// A grant, or a contest for a lease that is in the way of one, or ACTION_NONE.
struct decision fill_next(struct policy *policy);
