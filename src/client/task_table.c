#include "client/task_table.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "base/error.h"
#include "shm/task.h"

static size_t entries_size(const struct segment *segment)
{
    return segment->cell_count * sizeof(struct task_entry);
}

int task_table_open(struct task_table *table, const struct segment *segment, client_id client,
                    void (*on_freed)(struct task_table *table, queue_id queue))
{
    *table = (struct task_table){.on_freed = on_freed};
    table->entries = mmap(NULL, entries_size(segment), PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (table->entries == MAP_FAILED)
        return error_system("cannot map a table of tasks");

    // It is large and sparse.
    madvise(table->entries, entries_size(segment), MADV_NOHUGEPAGE);
    madvise(table->entries, entries_size(segment), MADV_DONTDUMP);

    int error = cell_allocator_open(&table->allocator, segment, client);
    if (error)
        munmap(table->entries, entries_size(segment));
    return error;
}

void task_table_close(struct task_table *table)
{
    for (cell_id cell = 0; table->pinning_count > 0 && cell < table->allocator.segment->cell_count;
         cell++) {
        struct task_entry *entry =
            cell_allocator_holds(&table->allocator, cell) ? &table->entries[cell] : NULL;
        if (entry && entry->pinned) {
            free(entry->pinned);
            table->pinning_count--;
        }
    }

    munmap(table->entries, entries_size(table->allocator.segment));
    cell_allocator_close(&table->allocator);
}

weir_task task_table_add(struct task_table *table, queue_id queue, bool nonblocking)
{
    cell_id cell = cell_allocator_take(&table->allocator);
    if (!cell)
        return 0;

    weir_task id = task_draft(table->allocator.segment, cell);
    table->entries[cell] =
        (struct task_entry){.id = id, .queue = queue, .is_draft = true, .nonblocking = nonblocking};
    table->uncollected_count++;
    return id;
}

void task_table_mark_queued(struct task_entry *entry)
{
    entry->is_draft = false;
}

int task_table_pin(struct task_table *table, weir_task id, const weir_task *after, size_t count)
{
    struct task_entry *entry = &table->entries[task_cell(id)];
    weir_task *next = entry->pinned = calloc(count + 1, sizeof *next);
    if (!next)
        return error_system("cannot record the dependencies");

    table->pinning_count++;
    for (size_t i = 0; i < count; i++) {
        struct task_entry *needed = task_table_find(table, after[i]);
        if (needed) {
            needed->pins++;
            *next++ = after[i];
        }

        union task_state state = task_look_up(table->allocator.segment, after[i]);
        entry->is_dependent |= !needed || state.phase != TASK_FINISHED || state.status != WEIR_DONE;
    }
    return 0;
}

bool task_table_mark_collected(struct task_table *table, struct task_entry *entry)
{
    bool first = !entry->collected;
    entry->collected = true;
    table->uncollected_count -= first;
    return first;
}

struct task_entry *task_table_find(const struct task_table *table, weir_task id)
{
    if (!segment_has_cell(table->allocator.segment, task_cell(id)))
        return NULL;

    struct task_entry *entry = &table->entries[task_cell(id)];
    return entry->id == id && !entry->abandoned ? entry : NULL;
}

static void free_task(struct task_table *table, struct task_entry *entry)
{
    weir_task id = entry->id;
    entry->id = 0;

    task_free(table->allocator.segment, id);
    cell_allocator_give(&table->allocator, task_cell(id));
    if (entry->queue)
        table->on_freed(table, entry->queue);
}

RARE static void unpin(struct task_table *table, struct task_entry *entry)
{
    for (const weir_task *id = entry->pinned; *id; id++) {
        struct task_entry *needed = &table->entries[task_cell(*id)];
        if (--needed->pins == 0 && needed->only_pinned)
            free_task(table, needed);
    }

    free(entry->pinned);
    entry->pinned = NULL;
    table->pinning_count--;
}

void task_table_unpin(struct task_table *table, struct task_entry *entry)
{
    if (entry->pinned)
        unpin(table, entry);
}

static void abandon(struct task_table *table, struct task_entry *entry)
{
    cell_id cell = entry - table->entries;
    entry->abandoned = true;

    if (table->abandoned_count++ == 0)
        table->first_abandoned = cell;
    else
        table->entries[table->last_abandoned].next_abandoned = cell;
    table->last_abandoned = cell;
}

void task_table_release(struct task_table *table, weir_task id)
{
    struct task_entry *entry = &table->entries[task_cell(id)];
    task_table_mark_collected(table, entry);
    if (!entry->is_draft &&
        task_state(task_at(table->allocator.segment, id), id).phase != TASK_FINISHED) {
        abandon(table, entry);
        return;
    }

    task_table_unpin(table, entry);
    if (entry->pins > 0)
        entry->abandoned = entry->only_pinned = true;
    else
        free_task(table, entry);
}

uint32_t task_table_sweep(struct task_table *table, uint32_t count)
{
    uint32_t before = table->abandoned_count;
    for (count = MIN(count, before); count > 0; count--) {
        const struct task_entry *entry = &table->entries[table->first_abandoned];
        table->first_abandoned = entry->next_abandoned;
        table->abandoned_count--;
        task_table_release(table, entry->id);
    }
    return before - table->abandoned_count;
}
