// TASK OPTIONS: a command and its terms, as `weir run`, `submit` and `map` take them.
#pragma once

#include "cli/cli.h"

struct task {
    weir_queue_options queue;
    weir_task_options options;
    const char *program[2];
    int gang_size; // 0 if it is no gang
    int gang_min;
    bool keeps_order; // these two are for `weir map`
    bool is_null_separated;
};

// The task points into itself and into the arguments, and lasts as long as the process.
struct task *task_read(int argc, char **argv, bool is_for_map);

void task_warn_if_infeasible(weir_pool *pool, weir_task id);

// Opens a queue for the task and submits it.
weir_task task_submit(weir_pool *pool, const struct task *task);
