// What the tables of the control region have in common: finding a free entry, committing it, and
// looking entries up by their content. All of that is derived, and so is private to this scheduler.
#pragma once

#include <search.h>

#include "base/id_set.h"
#include "base/macros.h"
#include "scheduler/sys/ambient.h"

// The first entry that is not live, or 0 if the table is full. `used` has the live ones.
#define TABLE_VACANCY(table, used) \
    table_reach(&(table)->end, id_set_first_absent(used, COUNT_OF((table)->at)))

static inline uint16_t table_reach(_Atomic uint32_t *end, uint16_t id)
{
    *end = MAX(*end, id + 1U);
    return id;
}

// An index of entries. They must not change, in what `compare` reads, while they are in it.
struct index {
    int (*compare)(const void *one, const void *other);
    void *root;
};

// The entry that is equal to `wanted`, or NULL.
static inline const void *index_find(const struct index *index, const void *wanted)
{
    const void *const *node = tfind(wanted, &index->root, index->compare);
    return node ? *node : NULL;
}

// It stays out if an equal one is in.
static inline void index_add(struct index *index, const void *entry)
{
    must_have(tsearch(entry, &index->root, index->compare));
}

static inline void index_remove(struct index *index, const void *entry)
{
    if (index_find(index, entry) == entry)
        tdelete(entry, &index->root, index->compare);
}
