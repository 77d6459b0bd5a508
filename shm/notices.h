// A notice says "look at the task in this cell". It is one bit in a three-level bitmap, so posting
// it needs no room and is safe to repeat. It may be stale: the reader goes by the task's state.
//
// Posters set bits from the leaf up and the one reader clears them from the top down, so a notice
// that the reader misses on this round leaves a trail for the next.
#pragma once

#include "shm/stock.h"

void notices_post(const struct segment *segment, client_id reader, cell_id cell);

// The bits that the reader has taken from the board and not yet visited. A round ends before the
// next begins, so no notice waits for ever behind newer ones.
struct notice_reader {
    const struct stock *stock;
    unsigned top_index, group, page, leaf_index;
    uint64_t groups, pages, cells;
};

// A reader for the client that has this stock.
struct notice_reader notices_reader(const struct stock *stock);

// The next cell with a notice, or 0.
cell_id notices_next(struct notice_reader *reader);

// Whether the board has notices for the client, and whether the reader still holds some.
bool notices_posted(const struct segment *segment, client_id client);
bool notices_held(const struct notice_reader *reader);
