// The task table is a handle's private record of the tasks that it has not released. It, and not
// the segment, decides whether an id is one of the handle's own. Not for use by two threads at
// once.
#pragma once

#include "shm/cell_allocator.h"

struct task_entry {
    weir_task id;      // 0 if the cell has no task
    weir_task *pinned; // the handle's tasks whose results it needs, ended by 0; or NULL
    uint32_t pins;     // how many tasks need its result
    cell_id next_abandoned;
    queue_id queue; // 0 for a value
    bool is_draft : 1;
    bool nonblocking : 1;
    bool is_dependent : 1; // it has a dependency that was not done when it was drafted
    bool collected : 1;    // a wait has returned it
    bool abandoned : 1;    // released before it finished, or while it was pinned
    bool only_pinned : 1;  // and it has finished
};

struct task_table {
    struct cell_allocator allocator;
    struct task_entry *entries; // by cell
    cell_id first_abandoned;
    cell_id last_abandoned;
    uint32_t abandoned_count; // of those that were unfinished
    uint32_t pinning_count;
    uint32_t uncollected_count; // of those that have not been released
    void (*on_freed)(struct task_table *table, queue_id queue);
};

int task_table_open(struct task_table *table, const struct segment *segment, client_id client,
                    void (*on_freed)(struct task_table *table, queue_id queue));
void task_table_close(struct task_table *table);

// Drafts a task. Returns 0 if the cell allocator has no cell.
weir_task task_table_add(struct task_table *table, queue_id queue, bool nonblocking);
void task_table_mark_queued(struct task_entry *entry);

// Keeps those of `after` that are in the task table until the task `id` has finished.
int task_table_pin(struct task_table *table, weir_task id, const weir_task *after, size_t count);

// For a task that has finished: it needs nothing any more.
void task_table_unpin(struct task_table *table, struct task_entry *entry);

// Returns whether this is the first time.
bool task_table_mark_collected(struct task_table *table, struct task_entry *entry);

// NULL unless `id` is in the task table and has not been abandoned.
struct task_entry *task_table_find(const struct task_table *table, weir_task id);

// Frees the task if it is a draft or has finished, and no other needs it; else abandons it until
// then.
void task_table_release(struct task_table *table, weir_task id);

// Releases the oldest `count` abandoned tasks again. Returns how many of them had finished.
uint32_t task_table_sweep(struct task_table *table, uint32_t count);
