// The pool's queues, which hold detached tasks. Each lasts as long as it has an unfinished one.
//
// A loop of `SEED=$i weir submit` gives every task an environment of its own, and there are not
// that many queues. So a command may go in the queue of another, with a delta (shm/env_delta.h).
#pragma once

#include "shm/task.h"

bool pool_queues_start(void);

struct pool_queue_choice {
    const struct queue_entry *original;
    queue_id queue;
    const unsigned char *delta; // valid until the next call
    size_t delta_size;          // 0 if the queue has the very same runtime environment
};

// Finds or makes the queue for a task from `original`, which need not be in the table.
int pool_queues_choose(const struct queue_entry *original, struct pool_queue_choice *choice);

// The task is now in this queue; or with 0 it is finished. Its former one may close.
void pool_queues_move(weir_task id, queue_id queue);

void pool_queues_close_if_unused(queue_id queue);
void pool_queues_check(void);
