// An obstacle, for those outside the scheduler: as a reason for programs, and in words for people.
#pragma once

#include "policy/policy.h"
#include "shm/control.h"

weir_reason explain_reason(channel_id channel, const struct obstacle *obstacle);

// A clause such as `class "render" is at its cap (4 of 4 running)`.
void explain_clause(channel_id channel, const struct obstacle *obstacle, char *text, size_t size);
