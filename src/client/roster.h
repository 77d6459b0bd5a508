// The roster is a handle's private record of the tasks that it has not released. It, and not the
// segment, decides whether an id is one of the handle's own. Not for use by two threads at once.
#pragma once

#include "shm/stock.h"

struct note {
    weir_task id; // 0 if the cell has no task
    cell_id next_abandoned;
    queue_id queue;
    bool is_draft : 1;
    bool nonblocking : 1;
    bool collected : 1; // a wait has returned it
    bool abandoned : 1; // released before it finished
};

struct roster {
    struct stock stock;
    struct note *notes; // by cell
    cell_id first_abandoned;
    cell_id last_abandoned;
    uint32_t abandoned_count;
};

int roster_open(struct roster *roster, const struct segment *segment, client_id client);
void roster_close(struct roster *roster);

// Drafts a task. Returns 0 if the stock has no cell.
weir_task roster_add(struct roster *roster, queue_id queue, bool nonblocking);
void roster_mark_queued(struct note *note);

// Returns whether this is the first time.
bool roster_mark_collected(struct note *note);

// NULL unless `id` is in the roster and has not been abandoned.
struct note *roster_find(const struct roster *roster, weir_task id);

// Frees a draft or a finished task, and returns its queue.
queue_id roster_remove(struct roster *roster, weir_task id);

void roster_abandon(struct roster *roster, struct note *note);

// Returns the oldest abandoned task if it has finished. If not, sends it to the back and returns 0.
weir_task roster_next_abandoned(struct roster *roster);
