#include "client/nesting.h"

#include <stdlib.h>

#include "shm/runtime_env.h"
#include "shm/task.h"

static const struct worker_slot *own_slot;
static weir_task own_command;

__attribute__((constructor)) static void read_environment(void)
{
    own_command = strtoull(getenv(CALL_VARIABLE) ?: "", NULL, 10);
}

void nesting_enter_worker(const struct worker_slot *slot)
{
    own_slot = slot;
}

// The id of another pool's task is stale in this one.
weir_task nesting_parent(const struct segment *segment)
{
    weir_task id = own_slot ? atomic_load(&own_slot->task) : own_command;
    return task_look_up(segment, id).phase == TASK_RUNNING ? id : 0;
}
