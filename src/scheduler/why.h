// Says in a sentence, with the numbers, what a task is doing or why it waits.
#pragma once

#include "policy/policy.h"
#include "shm/wire.h"

int why_task(weir_task id, struct task_report *report);

// A clause such as `class "render" is at its cap (4 of 4 running)`.
void why_obstacle(channel_id channel, const struct obstacle *obstacle, char *text, size_t size);

// policy_explain(), but work in a bundle that is not reserved has its group's obstacle.
struct obstacle why_channel(channel_id channel);

// Whether the obstacle that why_channel() gave rules this pool out, and no other node would do.
bool why_is_infeasible(channel_id channel, const struct obstacle *obstacle);
