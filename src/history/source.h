// The journal that is being asked about, and its pool if that is running. As in cli/cli.h, whatever
// fails here says why and exits.
#pragma once

#include "cli/selector.h"
#include "journal/rows.h"

struct source {
    weir_pool *pool; // NULL if none is running
    bool has_journal;
    char folder[PATH_MAX];
    char log_folder[PATH_MAX];
    char absence[MESSAGE_SIZE]; // that there is no pool, and how to start one
};

// The journal is open if there is one, and has all that the pool has done so far.
const struct source *source_open(void);

// Exits unless there is a pool or a journal.
void source_expect_either(const struct source *source);

// Ends the journal's transaction, or its snapshot, and exits if anything has failed.
void source_check(void);

// Warns, and returns false, if the journal does not have the task.
bool source_read_task(const struct source *source, weir_task id, struct task_row *task);

struct task_list {
    weir_task *ids;
    size_t count;
    size_t capacity;
};

void task_list_add(struct task_list *list, weir_task id);

// The journal's finished tasks that match, in order.
struct task_list source_select(const struct source *source, const struct selector *selector);

// Warns of each task that the selector names and that is unknown or unfinished, unless it is among
// `known`. Returns whether there is none.
bool source_check_named(const struct source *source, const struct selector *selector,
                        const struct task_list *known);
