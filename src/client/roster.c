#include "client/roster.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "base/error.h"
#include "shm/task.h"

static size_t notes_size(const struct segment *segment)
{
    return segment->cell_count * sizeof(struct note);
}

int roster_open(struct roster *roster, const struct segment *segment, client_id client,
                void (*on_freed)(struct roster *roster, queue_id queue))
{
    *roster = (struct roster){.on_freed = on_freed};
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
    for (cell_id cell = 0; roster->pinning_count > 0 && cell < roster->stock.segment->cell_count;
         cell++) {
        struct note *note = stock_holds(&roster->stock, cell) ? &roster->notes[cell] : NULL;
        if (note && note->pinned) {
            free(note->pinned);
            roster->pinning_count--;
        }
    }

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
    roster->uncollected_count++;
    return id;
}

void roster_mark_queued(struct note *note)
{
    note->is_draft = false;
}

int roster_pin(struct roster *roster, weir_task id, const weir_task *after, size_t count)
{
    struct note *note = &roster->notes[task_cell(id)];
    weir_task *next = note->pinned = calloc(count + 1, sizeof *next);
    if (!next)
        return error_system("cannot record the dependencies");

    note->is_dependent = true;
    roster->pinning_count++;
    for (size_t i = 0; i < count; i++) {
        struct note *needed = roster_find(roster, after[i]);
        if (needed) {
            needed->pins++;
            *next++ = after[i];
        }
    }
    return 0;
}

bool roster_mark_collected(struct roster *roster, struct note *note)
{
    bool first = !note->collected;
    note->collected = true;
    roster->uncollected_count -= first;
    return first;
}

struct note *roster_find(const struct roster *roster, weir_task id)
{
    if (!segment_has_cell(roster->stock.segment, task_cell(id)))
        return NULL;

    struct note *note = &roster->notes[task_cell(id)];
    return note->id == id && !note->abandoned ? note : NULL;
}

static void free_task(struct roster *roster, struct note *note)
{
    weir_task id = note->id;
    note->id = 0;

    task_free(roster->stock.segment, id);
    stock_give(&roster->stock, task_cell(id));
    roster->on_freed(roster, note->queue);
}

RARE static void unpin(struct roster *roster, struct note *note)
{
    for (const weir_task *id = note->pinned; *id; id++) {
        struct note *needed = &roster->notes[task_cell(*id)];
        if (--needed->pins == 0 && needed->only_pinned)
            free_task(roster, needed);
    }

    free(note->pinned);
    note->pinned = NULL;
    roster->pinning_count--;
}

static void abandon(struct roster *roster, struct note *note)
{
    cell_id cell = note - roster->notes;
    note->abandoned = true;

    if (roster->abandoned_count++ == 0)
        roster->first_abandoned = cell;
    else
        roster->notes[roster->last_abandoned].next_abandoned = cell;
    roster->last_abandoned = cell;
}

void roster_release(struct roster *roster, weir_task id)
{
    struct note *note = &roster->notes[task_cell(id)];
    roster_mark_collected(roster, note);
    if (!note->is_draft &&
        task_state(task_at(roster->stock.segment, id), id).phase != TASK_FINISHED) {
        abandon(roster, note);
        return;
    }

    if (note->pinned)
        unpin(roster, note);
    if (note->pins > 0)
        note->abandoned = note->only_pinned = true;
    else
        free_task(roster, note);
}

uint32_t roster_sweep(struct roster *roster, uint32_t count)
{
    uint32_t before = roster->abandoned_count;
    for (count = MIN(count, before); count > 0; count--) {
        const struct note *note = &roster->notes[roster->first_abandoned];
        roster->first_abandoned = note->next_abandoned;
        roster->abandoned_count--;
        roster_release(roster, note->id);
    }
    return before - roster->abandoned_count;
}
