// Sleeping until a task ends, whether it is the handle's own or detached.
#pragma once

#include "client/handle.h"

// Whether it has finished, or has been freed.
static inline bool task_has_ended(const struct task *task, weir_task id)
{
    enum task_phase phase = task_state(task, id).phase;
    return phase == TASK_FINISHED || phase <= TASK_DRAFT;
}

RARE int task_await(weir_pool *pool, weir_task id, int64_t timeout_ns);
