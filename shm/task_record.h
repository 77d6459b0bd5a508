// When and where a task last ran and what it used, kept beside its cell until it is freed. Only
// commands and detached tasks have a record, since for a small function a clock reading is a tenth
// of its cost.
//
// Whoever may write the cell writes the record, before the swap that ends the attempt. So it is
// whole for anybody who has seen that swap. A client that withdraws its own task may write the cell
// only after the swap, and so until then the record lacks its end.
#pragma once

#include "shm/task.h"

enum { THIS_NODE = 0 };

static inline bool task_record_is_kept(const struct queue_terms *terms)
{
    return terms->is_command || terms->detached;
}

// The worker's latest attempt, as far as it has come. It has no end.
struct task_record task_record_of_worker(const struct segment *segment, worker_id worker,
                                         int64_t now_ns);

// An attempt is over. Its node is THIS_NODE, or from gateway_slot_number_node().
void task_record_attempt(const struct segment *segment, weir_task id, struct task_record record);

// The same for a worker's, or for one that it has claimed and never begun.
RARE void task_record_own_attempt(const struct segment *segment, weir_task id, worker_id worker,
                                  bool has_begun);

// The task is being finished while it waits.
void task_record_end(const struct segment *segment, weir_task id);

// All 0 if it has none.
struct task_record task_record_read(const struct segment *segment, weir_task id);

// Spells it out. A node or hardware that the pool has forgotten is left empty.
void task_record_describe(const struct segment *segment, const struct task_record *record,
                          struct attempt *attempt);

// The log for the present attempt of a detached command.
struct task_log task_record_log(const struct segment *segment, weir_task id,
                                union task_state state);
