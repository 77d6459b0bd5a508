// A task on its way from the journal into the pool. The writer sends the scheduler a sealed file of
// these, each followed by its bytes and then by padding.
#pragma once

#include "shm/task.h"

struct stored_task {
    weir_task number;
    union task_state state; // HELD or FINISHED, with its retries and status
    union task_state saved; // what the journal has
    uint64_t place;
    uint64_t tag;
    int64_t submitted_ns;
    struct task_record record;
    struct log_summary log;
    bool was_away;
    int32_t code;
    uint32_t output_kind;

    // A finished task has only an output. The preamble names its dependencies by their numbers. One
    // that is HELD with a final status has its message for an output.
    uint32_t preamble_size;
    uint64_t input_size;
    uint64_t output_size;
    unsigned char bytes[];
};

static inline size_t stored_task_size(const struct stored_task *task)
{
    return roundup(sizeof *task + task->preamble_size + task->input_size + task->output_size,
                   _Alignof(struct stored_task));
}
