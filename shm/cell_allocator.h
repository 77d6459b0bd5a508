// A cell allocator hands out the cells of one client's pages. Its records are private to the
// process, so nothing that is written to the segment can mislead it. Not for use by two threads at
// once.
#pragma once

#include "base/list.h"
#include "shm/segment.h"

struct cell_page;

struct cell_allocator {
    const struct segment *segment;
    client_id client;
    struct cell_page *pages; // by unit
    struct list roomy;
    struct cell_page *current;
    unsigned cursor;
};

int cell_allocator_open(struct cell_allocator *allocator, const struct segment *segment,
                        client_id client);
void cell_allocator_close(struct cell_allocator *allocator);

// A free cell; or 0 if the scheduler must first add to the client's slab list of pages.
cell_id cell_allocator_take(struct cell_allocator *allocator);

// Frees a cell, if it is one that this cell allocator gave out. An empty page goes back on the slab
// list.
void cell_allocator_give(struct cell_allocator *allocator, cell_id cell);

bool cell_allocator_holds(const struct cell_allocator *allocator, cell_id cell);
bool cell_allocator_uses_page(const struct cell_allocator *allocator, uint32_t unit);

// For a successor to the cell allocator's process: marks a cell as given out.
void cell_allocator_adopt(struct cell_allocator *allocator, cell_id cell);
