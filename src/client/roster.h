// The roster is a handle's private record of the tasks that it has not released. It, and not the
// segment, decides whether an id is one of the handle's own. Not for use by two threads at once.
#pragma once

#include "shm/stock.h"

struct note {
    weir_task id;      // 0 if the cell has no task
    weir_task *pinned; // the handle's tasks whose results it needs, ended by 0; or NULL
    uint32_t pins;     // how many tasks need its result
    cell_id next_abandoned;
    queue_id queue;
    bool is_draft : 1;
    bool nonblocking : 1;
    bool is_dependent : 1;
    bool collected : 1;   // a wait has returned it
    bool abandoned : 1;   // released before it finished, or while it was pinned
    bool only_pinned : 1; // and it has finished
};

struct roster {
    struct stock stock;
    struct note *notes; // by cell
    cell_id first_abandoned;
    cell_id last_abandoned;
    uint32_t abandoned_count; // of those that were unfinished
    uint32_t pinning_count;
    uint32_t uncollected_count; // of those that have not been released
    void (*on_freed)(struct roster *roster, queue_id queue);
};

int roster_open(struct roster *roster, const struct segment *segment, client_id client,
                void (*on_freed)(struct roster *roster, queue_id queue));
void roster_close(struct roster *roster);

// Drafts a task. Returns 0 if the stock has no cell.
weir_task roster_add(struct roster *roster, queue_id queue, bool nonblocking);
void roster_mark_queued(struct note *note);

// Keeps those of `after` that are in the roster until the task `id` has finished.
int roster_pin(struct roster *roster, weir_task id, const weir_task *after, size_t count);

// Returns whether this is the first time.
bool roster_mark_collected(struct roster *roster, struct note *note);

// NULL unless `id` is in the roster and has not been abandoned.
struct note *roster_find(const struct roster *roster, weir_task id);

// Frees the task if it is a draft or has finished, and no other needs it; else abandons it until
// then.
void roster_release(struct roster *roster, weir_task id);

// Releases the oldest `count` abandoned tasks again. Returns how many of them had finished.
uint32_t roster_sweep(struct roster *roster, uint32_t count);
