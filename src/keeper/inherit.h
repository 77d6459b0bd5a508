// What a pool takes over from the last one of its name, before any of its own processes start. The
// tasks themselves are brought back by the journal's writer.
#pragma once

#include "scheduler/sys/ambient.h"

struct inheritance {
    char folder[PATH_MAX]; // of the journal; "" if the pool has none
    bool has_journal;      // it exists already
    weir_task last_id;
    int64_t task_count;        // of those that are unfinished
    int64_t interrupted_count; // of those, the ones that had begun
    int cap_count;
    int total_count;
    bool is_paused;
    char warning[2 * PATH_MAX];
};

// Checks the journal, and kills whatever the last pool left running. The caps and totals that it
// has go in the settings, unless they are given there.
int inherit_from_journal(struct pool_setup *pool, struct inheritance *inheritance);

// Tells the user what has come back, if anything has, and of any journal that may be mistaken.
void inherit_report(const struct inheritance *inheritance, int fd);
