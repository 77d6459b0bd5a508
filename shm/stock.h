// A stock hands out the cells of one client's pages. Its records are private to the process, so
// nothing that is written to the segment can mislead it. Not for use by two threads at once.
#pragma once

#include "base/list.h"
#include "shm/segment.h"

struct stock_page;

struct stock {
    const struct segment *segment;
    client_id client;
    struct stock_page *pages; // by unit
    struct list roomy;
    struct stock_page *current;
    unsigned cursor;
};

int stock_open(struct stock *stock, const struct segment *segment, client_id client);
void stock_close(struct stock *stock);

// A free cell; or 0 if the scheduler must first add to the client's shelf of pages.
cell_id stock_take(struct stock *stock);

// Frees a cell, if it is one that this stock gave out. An empty page goes back on the shelf.
void stock_give(struct stock *stock, cell_id cell);

bool stock_holds(const struct stock *stock, cell_id cell);
bool stock_uses_page(const struct stock *stock, uint32_t unit);

// For a successor to the stock's process: marks a cell as given out.
void stock_adopt(struct stock *stock, cell_id cell);
