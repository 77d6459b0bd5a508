// Submitting detached tasks. The scheduler copies each draft into the pool's own memory, as a task
// with another id.
#pragma once

#include "client/handle.h"

// As weir_submit_batch(), without the handle's lock. It returns once the journal has the tasks.
int detach_batch(weir_queue *queue, const struct iovec *inputs, size_t count,
                 const weir_task_options *options, weir_task *tasks);
