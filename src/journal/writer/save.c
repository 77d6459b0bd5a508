#include "journal/writer/save.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/fault.h"
#include "base/text.h"
#include "journal/database.h"
#include "journal/location.h"
#include "journal/rows.h"
#include "journal/writer/pool.h"
#include "journal/writer/prune.h"
#include "journal/writer/queues.h"
#include "shm/block.h"
#include "shm/gateway_slot.h"
#include "shm/journal_slot.h"
#include "shm/preamble.h"
#include "shm/task_record.h"

// New tasks are refused with less than this free, so that those already accepted can be recorded.
#define ROOM_MIN (128 * (int64_t)KIB)

static struct change {
    weir_task id;
    weir_task number;
    union task_state state; // as it is being saved
    bool is_new;
} * changes;
static size_t change_count;
static size_t change_capacity;

// The limits and the mark are written in this writer's first transaction, whatever they are.
static uint64_t saved_limits_version;
static bool has_saved;

// ---- Taking -------------------------------------------------------------------------------------

void save_resume(void)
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
    if (change_count == change_capacity) {
        change_capacity = MAX(2 * change_capacity, 1024);
        changes = must_have(reallocarray(changes, change_capacity, sizeof *changes));
    }
    changes[change_count++] = change;
}

// A finished task whose end is saved may be freed at any moment, so nothing more is read of it.
static void take(weir_task id)
{
    const struct journal_entry *entry = &task_annex(segment, id)->entry;
    weir_task number = entry->number;
    uint64_t saved = entry->saved;
    union task_state state = task_look_up(segment, id);
    if (state.phase <= TASK_DRAFT)
        return;

    if (saved == JOURNAL_REFUSED || journal_saved_state(entry).phase == TASK_FINISHED)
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

bool save_take_changes(void)
{
    weir_task submitted_number = control->journal.submitted_number;
    change_count = 0;
    journal_slot_take_changes(segment, take);
    for (size_t i = 0, count = change_count; i < count; i++)
        if (changes[i].state.phase != TASK_HELD)
            take_dependencies(changes[i].id);
    if (change_count > 0)
        qsort(changes, change_count, sizeof *changes, compare_changes);

    // The scheduler calls again when it has entered the rest of their request.
    size_t kept = 0;
    for (size_t i = 0; i < change_count; i++) {
        if (changes[i].number > submitted_number)
            journal_slot_mark(segment, changes[i].id);
        else if (kept == 0 || changes[kept - 1].id != changes[i].id)
            changes[kept++] = changes[i];
    }
    change_count = kept;
    return change_count > 0 || !has_saved ||
           saved_limits_version != control->journal.limits_version;
}

void save_forget(void)
{
    has_saved = false;
    queues_forget();
    prune_recount();
}

// ---- Writing ------------------------------------------------------------------------------------

static void add_task(const struct change *change)
{
    const struct task *task = task_at(segment, change->id);
    const struct journal_entry *entry = &task_annex(segment, change->id)->entry;
    uint32_t preamble_size = task->preamble_size;
    uint64_t input_size = task->input_size;
    const unsigned char *preamble = task_input(segment, change->id, preamble_size, input_size);
    char **arguments =
        preamble && preamble_size ? preamble_command(NULL, preamble, preamble_size) : NULL;
    if (!preamble || (preamble_size && !arguments)) {
        database_note_error(error_set(WEIR_EINVAL, "task %" PRIu64 " is garbled", change->number));
        return;
    }

    // The rest of its progress is not read.
    struct task_row row;
    row.id = change->number;
    row.queue = queues_row_of(change->id, preamble, preamble_size);
    row.tag = task->tag;
    row.submitted_ns = task->submitted_ns;
    row.progress.priority = entry->priority;
    row.progress.place = entry->place;
    rows_add_task(&row, (const char *const *)arguments, preamble + preamble_size, input_size);
    free(arguments);

    // One that has expired by now has 0 for its number, as does no task.
    for (size_t i = 0; i < preamble_dependency_count(preamble, preamble_size); i++) {
        weir_task needed = task_public_id(segment, preamble_dependency(preamble, i));
        rows_add_dependency(change->number, i, task_is_number(needed) ? needed : 0);
    }
}

static void name_node(uint32_t node, char name[NODE_NAME_SIZE])
{
    if (node == THIS_NODE)
        text_copy(name, NODE_NAME_SIZE, control->membership.node);
    else if (!gateway_slot_name_node(segment, node, name))
        name[0] = '\0';
}

static void set_progress(const struct change *change)
{
    const struct annex *annex = task_annex(segment, change->id);
    struct task_record record = task_record_read(segment, change->id);
    struct progress progress = {
        .state = change->state,
        .priority = annex->entry.priority,
        .place = annex->entry.place,
        .started_ns = record.started_ns,
        .ended_ns = record.ended_ns,
        .log = annex->log,
    };
    if (progress.log.was_written)
        progress.log_size = task_log_size(control->log_folder, change->number);

    enum task_phase phase = change->state.phase;
    if (phase == TASK_RUNNING || phase == TASK_SPILLED) {
        progress.started_ns = clock_now_ns();
        name_node(phase == TASK_SPILLED ? annex->entry.node : THIS_NODE, progress.node);
    } else if (record.task) {
        name_node(record.node, progress.node);
    }

    weir_result result = {0};
    if (phase == TASK_FINISHED) {
        task_result(segment, change->id, change->state, &result);
        progress.code = result.code;
        text_copy(progress.message, sizeof progress.message,
                  result.has_cause ? result.message : "");
        prune_count(progress.log_size);
    }
    rows_set_progress(change->number, &progress, result.data, result.size);
}

static void write_limits(void)
{
    RUN("DELETE FROM caps");
    FOR_EACH_LIVE(class, control->classes) {
        const struct class_entry *entry = &control->classes.at[class];
        int cap = entry->cap;
        if (cap != WEIR_NO_CAP)
            RUN("INSERT OR REPLACE INTO caps VALUES (?, ?)", TEXT(entry->name), INTEGER(cap));
    }

    RUN("DELETE FROM totals");
    for (int resource = RESOURCE_CPU; resource < RESOURCES_MAX; resource++) {
        const char *name = control->resource_names[resource];
        struct figure total = units_amount(control->totals.of[resource]);
        if (control->given_totals >> resource & 1 && *name)
            RUN("INSERT OR REPLACE INTO totals VALUES (?, ?)", TEXT(name), TEXT(total.text));
    }
}

static void cancel_all(void)
{
    RUN("DELETE FROM caps");
    RUN("DELETE FROM totals");
    rows_cancel_unfinished(JOURNAL_CANCELLED_BY_STOP);
}

// Returns the version of the limits that it has written.
static uint64_t write_all(bool closes)
{
    database_begin();
    rows_read_clocks();
    if (database_was_changed()) {
        queues_forget();
        prune_recount();
    }

    // The last writer may have added a task, and died before it could say so.
    weir_task last_id = change_count > 0 ? rows_last_id() : 0;
    for (struct change *change = changes; change < changes + change_count; change++) {
        if (change->is_new && change->number <= last_id)
            change->is_new = !rows_read_task(change->number, &(struct task_row){0});
        if (change->is_new)
            add_task(change);

        bool is_as_added = change->state.phase == TASK_HELD && task_has_never_run(change->state);
        if (!change->is_new || !is_as_added)
            set_progress(change);
    }

    // A class's name may change under us, but only after the version has.
    uint64_t version = saved_limits_version;
    for (bool is_due = !has_saved; is_due || version != control->journal.limits_version;
         is_due = false) {
        version = control->journal.limits_version;
        write_limits();
    }

    if (!has_saved)
        RUN("UPDATE pool SET mark = ?", INTEGER(control->journal.mark));
    if (closes && control->stop_kind == STOP_CANCELS)
        cancel_all();
    FAULT_POINT(journal_written);
    return version;
}

static int commit(bool closes)
{
    uint64_t version = write_all(closes);
    int error = database_end();
    if (error) {
        save_forget();
        return error;
    }

    FAULT_POINT(journal_committed);
    has_saved = true;
    saved_limits_version = version;
    for (const struct change *change = changes; change < changes + change_count; change++)
        journal_slot_set_saved(segment, change->id, change->state);
    return 0;
}

// ---- Failing ------------------------------------------------------------------------------------

static bool has_new_tasks(void)
{
    for (size_t i = 0; i < change_count; i++)
        if (changes[i].is_new)
            return true;
    return false;
}

static void refuse_new_tasks(void)
{
    fprintf(stderr, "refusing new tasks: %s\n", error_detail());

    size_t kept = 0;
    for (size_t i = 0; i < change_count; i++) {
        if (changes[i].is_new)
            journal_slot_refuse(segment, changes[i].id);
        else
            changes[kept++] = changes[i];
    }
    change_count = kept;
}

static int check_room(void)
{
    if (location_room(control->journal.folder) >= ROOM_MIN)
        return 0;
    return error_set(WEIR_ESYSTEM, "cannot use the journal in %s: %s", control->journal.folder,
                     strerror(ENOSPC));
}

int save_changes(int open_error, bool closes)
{
    int error = open_error ?: has_new_tasks() ? check_room() : 0;
    error = error ?: commit(closes);
    if (error && has_new_tasks()) {
        refuse_new_tasks();
        error = open_error ?: commit(closes);
    }

    for (size_t i = 0; error && i < change_count; i++)
        journal_slot_mark(segment, changes[i].id);
    return error;
}
