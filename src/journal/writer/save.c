#include "journal/writer/save.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/fault.h"
#include "journal/database.h"
#include "journal/location.h"
#include "journal/rows.h"
#include "journal/writer/pool.h"
#include "journal/writer/prune.h"
#include "journal/writer/queues.h"
#include "journal/writer/tasks.h"
#include "shm/journal_slot.h"
#include "shm/preamble.h"

// New tasks are refused with less than this free, so that those already accepted can be recorded.
#define ROOM_MIN (128 * (int64_t)KIB)

// The limits and the mark are written in this writer's first transaction, whatever they are.
static uint64_t saved_limits_version;
static bool has_saved;

bool save_is_due(const struct changes *changes)
{
    return changes->count > 0 || !has_saved ||
           saved_limits_version != control->journal.limits_version;
}

void save_forget(void)
{
    has_saved = false;
    queues_forget();
    prune_recount();
}

// ---- New tasks ----------------------------------------------------------------------------------

static bool has_new_tasks(const struct changes *changes)
{
    FOR_EACH_CHANGE(change, changes)
        if (change->is_new)
            return true;
    return false;
}

// The last writer may have added a task, and died before it could say so.
static void find_those_added(struct changes *changes)
{
    weir_task last_id = rows_last_id();
    FOR_EACH_CHANGE(change, changes)
        if (change->is_new && change->number <= last_id && rows_has_task(change->number))
            change->is_new = false;
}

static int compare_numbers(const void *one, const void *other)
{
    return COMPARE_NUMBERS(((const struct change *)one)->number,
                           ((const struct change *)other)->number);
}

// Whether the task is in the journal, or among the first `count` changes.
static bool is_accepted(const struct changes *changes, size_t count, weir_task number)
{
    return (count > 0 && changes->at[count - 1].number == number) ||
           bsearch(&(struct change){.number = number}, changes->at, count, sizeof *changes->at,
                   compare_numbers) ||
           rows_has_task(number) || database_has_failed();
}

static int check_dependencies(const struct changes *changes, size_t count, weir_task id)
{
    uint32_t size = task_at(segment, id)->preamble_size;
    const unsigned char *preamble = size ? task_input(segment, id, size, 0) : NULL;
    for (size_t i = 0; preamble && i < preamble_dependency_count(preamble, size); i++) {
        weir_task needed = task_public_id(segment, preamble_dependency(preamble, i));
        if (!is_accepted(changes, count, needed))
            return error_set(WEIR_ESTALE,
                             "cannot depend on task %" PRIu64 ", which the journal has forgotten",
                             needed);
    }
    return 0;
}

// A batch is accepted up to some task and refused from there on, for the cause of that first
// refusal.
static int check_predecessor(const struct changes *changes, size_t count, weir_task id)
{
    weir_task followed = task_annex(segment, id)->entry.follows;
    if (segment->shared->journal_slot.refusals == 0 || !followed ||
        is_accepted(changes, count, followed))
        return 0;

    char cause[MESSAGE_SIZE];
    int refusal = journal_slot_read_error(segment, cause);
    return error_set(refusal, "%s", cause);
}

static int check_new_task(const struct changes *changes, size_t count, weir_task id)
{
    return check_predecessor(changes, count, id) ?: check_dependencies(changes, count, id);
}

// All of them, or those that need a task which the journal does not have.
static void refuse_new_tasks(struct changes *changes, bool refuses_all)
{
    size_t kept = 0;
    FOR_EACH_CHANGE(change, changes) {
        int error = 0;
        if (change->is_new)
            error = refuses_all ? WEIR_ESYSTEM : check_new_task(changes, kept, change->id);
        if (error)
            journal_slot_refuse(segment, change->id, error);
        else
            changes->at[kept++] = *change;
    }
    changes->count = kept;
}

static int check_room(void)
{
    if (location_room(control->journal.folder) >= ROOM_MIN)
        return 0;
    return error_set(WEIR_ESYSTEM, "cannot use the journal in %s: %s", control->journal.folder,
                     strerror(ENOSPC));
}

// ---- Writing ------------------------------------------------------------------------------------

static void write_limits(void)
{
    RUN("UPDATE pool SET paused = ?", INTEGER(control->pauses.is_on));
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
    RUN("UPDATE pool SET paused = 0");
    rows_cancel_unfinished(JOURNAL_CANCELLED_BY_STOP);
}

// A class's name may change while it is read, but only after the version has. Returns the version.
static uint64_t write_limits_if_changed(void)
{
    uint64_t version = saved_limits_version;
    for (bool is_due = !has_saved; is_due || version != control->journal.limits_version;
         is_due = false) {
        version = control->journal.limits_version;
        write_limits();
    }
    return version;
}

static int commit(struct changes *changes, bool closes)
{
    database_begin();
    rows_read_clocks();
    if (database_was_changed()) {
        queues_forget();
        prune_recount();
    }

    refuse_new_tasks(changes, false);
    tasks_write(changes);
    uint64_t version = write_limits_if_changed();
    if (!has_saved)
        rows_set_mark(control->journal.folder, control->journal.mark);
    if (closes && control->stop_kind == STOP_CANCELS)
        cancel_all();
    FAULT_POINT(journal_written);

    int error = database_end();
    if (error) {
        save_forget();
        return error;
    }

    FAULT_POINT(journal_committed);
    has_saved = true;
    saved_limits_version = version;
    FOR_EACH_CHANGE(change, changes)
        journal_slot_set_saved(segment, change->id, change->state);
    return 0;
}

static int admit_new_tasks(struct changes *changes)
{
    find_those_added(changes);

    return database_end() ?: has_new_tasks(changes) ? check_room() : 0;
}

int save_changes(struct changes *changes, int open_error, bool closes)
{
    int error = open_error ?: has_new_tasks(changes) ? admit_new_tasks(changes) : 0;
    error = error ?: commit(changes, closes);
    if (error && has_new_tasks(changes)) {
        fprintf(stderr, "refusing new tasks: %s\n", error_detail());
        refuse_new_tasks(changes, true);
        error = open_error ?: commit(changes, closes);
    }

    // A journal that could not be made has nothing to lose.
    if (open_error && changes->count == 0 && !location_has_journal(control->journal.folder))
        return 0;
    if (error)
        FOR_EACH_CHANGE(change, changes)
            journal_slot_mark(segment, change->id);
    return error;
}
