// A completion says "look at the task in this cell". It is one bit in a three-level bitmap, so
// posting it needs no room and is safe to repeat. It may be stale: the reader goes by the task's
// state.
//
// Posters set bits from the leaf up and the one reader clears them from the top down, so a
// completion that the reader misses on this round leaves a trail for the next.
#pragma once

#include "shm/cell_allocator.h"

void completions_post(const struct segment *segment, client_id reader, cell_id cell);

// The bits that the reader has taken from the shared region and not yet visited. A round ends
// before the next begins, so no completion waits for ever behind newer ones.
struct completion_reader {
    const struct cell_allocator *allocator;
    unsigned top_index, group, page, leaf_index;
    uint64_t groups, pages, cells;
};

// A reader for the client that has this cell allocator.
struct completion_reader completions_reader(const struct cell_allocator *allocator);

// The next cell with a completion, or 0.
cell_id completions_next(struct completion_reader *reader);

// Whether the shared region has completions for the client, and whether the reader still holds
// some.
bool completions_posted(const struct segment *segment, client_id client);
bool completions_held(const struct completion_reader *reader);
