#include "shm/stock.h"

#include <stdlib.h>

#include "base/error.h"
#include "shm/bits.h"
#include "shm/block.h"

enum { PAGE_WORDS = UNIT_CELLS / 64 };

// Every page with cells both taken and free is on the `roomy` list, but for the current one.
struct stock_page {
    uint64_t taken[PAGE_WORDS];
    unsigned taken_count;
    struct list link;
};

int stock_open(struct stock *stock, const struct segment *segment, client_id client)
{
    *stock = (struct stock){.segment = segment, .client = client};
    list_init(&stock->roomy);
    stock->pages = calloc(segment->books->page_units, sizeof *stock->pages);
    return stock->pages ? 0 : error_system("cannot allocate a table of pages");
}

void stock_close(struct stock *stock)
{
    free(stock->pages);
}

static bool turn_page(struct stock *stock)
{
    struct stock_page *page;
    if (!list_is_empty(&stock->roomy)) {
        page = LIST_OWNER(stock->roomy.next, struct stock_page, link);
        list_remove(&page->link);
    } else {
        _Atomic block_id intent; // nobody needs it: a dead client's pages are all freed
        block_id block = block_take(stock->segment, stock->client, SIZE_CLASS_PAGE, BLOCK_FOR_INPUT,
                                    BLOCK_PAGE_HOLDER, &intent);
        page = block ? &stock->pages[block_unit(block)] : NULL;
    }

    stock->current = page;
    stock->cursor = 0;
    return page != NULL;
}

cell_id stock_take(struct stock *stock)
{
    if ((!stock->current || stock->current->taken_count == UNIT_CELLS) && !turn_page(stock))
        return 0;

    // Going round the page, rather than reusing the latest cell, spreads the generations out and
    // keeps the submitter off the cache lines that a worker has only just written.
    struct stock_page *page = stock->current;
    unsigned index = stock->cursor;
    uint64_t free;
    while (!(free = ~page->taken[index / 64] >> (index % 64)))
        index = (index / 64 + 1) % PAGE_WORDS * 64;
    index += __builtin_ctzll(free);

    page->taken[index / 64] |= bit_of(index);
    page->taken_count++;
    stock->cursor = (index + 1) % UNIT_CELLS;
    return (page - stock->pages) * UNIT_CELLS + index;
}

bool stock_holds(const struct stock *stock, cell_id cell)
{
    return cell < stock->segment->cell_count &&
           (stock->pages[cell / UNIT_CELLS].taken[cell % UNIT_CELLS / 64] & bit_of(cell));
}

bool stock_uses_page(const struct stock *stock, uint32_t unit)
{
    return stock->pages[unit].taken_count > 0;
}

void stock_give(struct stock *stock, cell_id cell)
{
    if (!stock_holds(stock, cell))
        return;

    struct stock_page *page = &stock->pages[cell / UNIT_CELLS];
    page->taken[cell % UNIT_CELLS / 64] &= ~bit_of(cell);
    page->taken_count--;
    if (page == stock->current)
        return;

    if (page->taken_count == UNIT_CELLS - 1)
        list_append(&stock->roomy, &page->link);
    if (page->taken_count == 0) {
        list_remove(&page->link);
        block_give(stock->segment, cell / UNIT_CELLS * SLAB_BLOCKS_MAX, BLOCK_PAGE_HOLDER);
    }
}

void stock_adopt(struct stock *stock, cell_id cell)
{
    struct stock_page *page = &stock->pages[cell / UNIT_CELLS];
    page->taken[cell % UNIT_CELLS / 64] |= bit_of(cell);
    page->taken_count++;

    if (page->taken_count == 1)
        list_append(&stock->roomy, &page->link);
    if (page->taken_count == UNIT_CELLS)
        list_remove(&page->link);
}
