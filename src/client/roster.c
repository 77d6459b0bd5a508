#include "client/roster.h"

#include <sys/mman.h>

#include "base/error.h"
#include "shm/task.h"

static size_t notes_size(const struct segment *segment)
{
    return segment->cell_count * sizeof(struct note);
}

int roster_open(struct roster *roster, const struct segment *segment, client_id client)
{
    *roster = (struct roster){0};
    roster->notes = mmap(NULL, notes_size(segment), PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (roster->notes == MAP_FAILED)
        return error_system("cannot map a table of tasks");

    // It is large and sparse.
    madvise(roster->notes, notes_size(segment), MADV_NOHUGEPAGE);
    madvise(roster->notes, notes_size(segment), MADV_DONTDUMP);

    int error = stock_open(&roster->stock, segment, client);
    if (error)
        munmap(roster->notes, notes_size(segment));
    return error;
}

void roster_close(struct roster *roster)
{
    munmap(roster->notes, notes_size(roster->stock.segment));
    stock_close(&roster->stock);
}

weir_task roster_add(struct roster *roster, queue_id queue, bool nonblocking)
{
    cell_id cell = stock_take(&roster->stock);
    if (!cell)
        return 0;

    weir_task id = task_draft(roster->stock.segment, cell);
    roster->notes[cell] =
        (struct note){.id = id, .queue = queue, .is_draft = true, .nonblocking = nonblocking};
    return id;
}

void roster_mark_queued(struct note *note)
{
    note->is_draft = false;
}

bool roster_mark_collected(struct note *note)
{
    bool first = !note->collected;
    note->collected = true;
    return first;
}

struct note *roster_find(const struct roster *roster, weir_task id)
{
    if (!task_at(roster->stock.segment, id))
        return NULL;

    struct note *note = &roster->notes[task_cell(id)];
    return note->id == id && !note->abandoned ? note : NULL;
}

queue_id roster_remove(struct roster *roster, weir_task id)
{
    struct note *note = &roster->notes[task_cell(id)];
    note->id = 0;

    task_free(roster->stock.segment, id);
    stock_give(&roster->stock, task_cell(id));
    return note->queue;
}

void roster_abandon(struct roster *roster, struct note *note)
{
    cell_id cell = note - roster->notes;
    note->abandoned = true;

    if (roster->abandoned_count++ == 0)
        roster->first_abandoned = cell;
    else
        roster->notes[roster->last_abandoned].next_abandoned = cell;
    roster->last_abandoned = cell;
}

weir_task roster_next_abandoned(struct roster *roster)
{
    struct note *note = &roster->notes[roster->first_abandoned];
    roster->first_abandoned = note->next_abandoned;
    roster->abandoned_count--;

    weir_task id = note->id;
    if (task_state(task_at(roster->stock.segment, id), id).phase == TASK_FINISHED)
        return id;

    roster_abandon(roster, note);
    return 0;
}
