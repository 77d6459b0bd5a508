#include "journal/writer/changes.h"

#include <stdlib.h>

#include "journal/writer/pool.h"
#include "shm/block.h"
#include "shm/journal_slot.h"
#include "shm/preamble.h"

static struct changes changes;
static size_t capacity;

void changes_resume(void)
{
    client_id owner;
    for (uint32_t unit = 1; unit < MIN(control->slabs.end, control->page_units); unit++) {
        if (!block_page_owner(segment, unit, &owner) || owner != CLIENT_POOL)
            continue;

        for (cell_id cell = unit * UNIT_CELLS; cell < (unit + 1) * UNIT_CELLS; cell++) {
            weir_task id = task_in_cell(segment, cell);
            const struct journal_entry *entry = task_journal_entry(segment, id);
            if (entry && entry->mark != JOURNAL_CLEAN)
                journal_slot_mark(segment, id);
        }
    }
}

static void add_change(struct change change)
{
    if (changes.count == capacity) {
        capacity = MAX(2 * capacity, 1024);
        changes.at = must_have(reallocarray(changes.at, capacity, sizeof *changes.at));
    }
    changes.at[changes.count++] = change;
}

// A finished task whose end is saved may be freed at any moment, so the state is read last: if that
// is still this task's, so is all the rest.
static void take(weir_task id)
{
    const struct journal_entry *entry = &task_annex(segment, id)->entry;
    uint64_t saved = entry->saved;
    weir_task number = entry->number;
    union task_state state = task_look_up(segment, id);
    if (state.phase <= TASK_DRAFT)
        return;

    if (saved == JOURNAL_REFUSED || (union task_state){.word = saved}.phase == TASK_FINISHED)
        journal_slot_repeat_answer(segment, id);
    else
        add_change((struct change){id, number, journal_state_of(entry, state), saved == 0});
}

// Whoever finished a dependency may not have marked it yet, and no task may be saved as begun
// before its dependencies are saved as done.
static void take_dependencies(weir_task id)
{
    uint32_t size = task_at(segment, id)->preamble_size;
    const unsigned char *preamble = task_input(segment, id, size, 0);
    size_t count = preamble ? preamble_dependency_count(preamble, size) : 0;
    for (size_t i = 0; i < count; i++) {
        weir_task needed = preamble_dependency(preamble, i);
        const struct journal_entry *entry = task_journal_entry(segment, needed);
        if (entry && journal_saved_state(entry).phase != TASK_FINISHED)
            take(needed);
    }
}

// Of two sights of one task, the later comes first.
static int compare_changes(const void *one, const void *other)
{
    const struct change *a = one;
    const struct change *b = other;
    return COMPARE_NUMBERS(a->number, b->number)
               ?: COMPARE_NUMBERS(b->state.phase == TASK_FINISHED, a->state.phase == TASK_FINISHED);
}

// As a batch nearly always is.
static bool is_sorted(void)
{
    for (size_t i = 1; i < changes.count; i++)
        if (changes.at[i - 1].number >= changes.at[i].number)
            return false;
    return true;
}

struct changes *changes_take(void)
{
    weir_task submitted_number = control->journal.submitted_number;
    changes.count = 0;
    journal_slot_take_changes(segment, take);
    for (size_t i = 0, count = changes.count; i < count; i++)
        if (changes.at[i].state.phase != TASK_HELD)
            take_dependencies(changes.at[i].id);
    if (!is_sorted())
        qsort(changes.at, changes.count, sizeof *changes.at, compare_changes);

    // The scheduler calls again when it has entered the rest of their request.
    size_t kept = 0;
    for (size_t i = 0; i < changes.count; i++) {
        if (changes.at[i].number > submitted_number)
            journal_slot_mark(segment, changes.at[i].id);
        else if (kept == 0 || changes.at[kept - 1].id != changes.at[i].id)
            changes.at[kept++] = changes.at[i];
    }
    changes.count = kept;
    return &changes;
}
