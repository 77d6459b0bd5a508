#include "shm/cell_allocator.h"

#include <stdlib.h>

#include "base/error.h"
#include "shm/bits.h"
#include "shm/block.h"

enum { PAGE_WORDS = UNIT_CELLS / 64 };

// Every page with cells both taken and free is on the `roomy` list, but for the current one.
struct cell_page {
    uint64_t taken[PAGE_WORDS];
    unsigned taken_count;
    struct list link;
};

int cell_allocator_open(struct cell_allocator *allocator, const struct segment *segment,
                        client_id client)
{
    *allocator = (struct cell_allocator){.segment = segment, .client = client};
    list_init(&allocator->roomy);
    allocator->pages = calloc(segment->control->page_units, sizeof *allocator->pages);
    return allocator->pages ? 0 : error_system("cannot allocate a table of pages");
}

void cell_allocator_close(struct cell_allocator *allocator)
{
    free(allocator->pages);
}

static bool turn_page(struct cell_allocator *allocator)
{
    struct cell_page *page;
    if (!list_is_empty(&allocator->roomy)) {
        page = LIST_OWNER(allocator->roomy.next, struct cell_page, link);
        list_remove(&page->link);
    } else {
        _Atomic block_id intent; // nobody needs it: a dead client's pages are all freed
        block_id block = block_take(allocator->segment, allocator->client, SIZE_CLASS_PAGE,
                                    BLOCK_FOR_INPUT, BLOCK_PAGE_HOLDER, &intent);
        page = block ? &allocator->pages[block_unit(block)] : NULL;
    }

    allocator->current = page;
    allocator->cursor = 0;
    return page != NULL;
}

cell_id cell_allocator_take(struct cell_allocator *allocator)
{
    if ((!allocator->current || allocator->current->taken_count == UNIT_CELLS) &&
        !turn_page(allocator))
        return 0;

    // Going round the page, rather than reusing the latest cell, spreads the generations out and
    // keeps the submitter off the cache lines that a worker has only just written.
    struct cell_page *page = allocator->current;
    unsigned index = allocator->cursor;
    uint64_t free;
    while (!(free = ~page->taken[index / 64] >> (index % 64)))
        index = (index / 64 + 1) % PAGE_WORDS * 64;
    index += __builtin_ctzll(free);

    page->taken[index / 64] |= bit_of(index);
    page->taken_count++;
    allocator->cursor = (index + 1) % UNIT_CELLS;
    return (page - allocator->pages) * UNIT_CELLS + index;
}

bool cell_allocator_holds(const struct cell_allocator *allocator, cell_id cell)
{
    return cell < allocator->segment->cell_count &&
           (allocator->pages[cell / UNIT_CELLS].taken[cell % UNIT_CELLS / 64] & bit_of(cell));
}

bool cell_allocator_uses_page(const struct cell_allocator *allocator, uint32_t unit)
{
    return allocator->pages[unit].taken_count > 0;
}

void cell_allocator_give(struct cell_allocator *allocator, cell_id cell)
{
    if (!cell_allocator_holds(allocator, cell))
        return;

    struct cell_page *page = &allocator->pages[cell / UNIT_CELLS];
    page->taken[cell % UNIT_CELLS / 64] &= ~bit_of(cell);
    page->taken_count--;
    if (page == allocator->current)
        return;

    if (page->taken_count == UNIT_CELLS - 1)
        list_append(&allocator->roomy, &page->link);
    if (page->taken_count == 0) {
        list_remove(&page->link);
        block_give(allocator->segment, cell / UNIT_CELLS * SLAB_BLOCKS_MAX, BLOCK_PAGE_HOLDER);
    }
}

void cell_allocator_adopt(struct cell_allocator *allocator, cell_id cell)
{
    struct cell_page *page = &allocator->pages[cell / UNIT_CELLS];
    page->taken[cell % UNIT_CELLS / 64] |= bit_of(cell);
    page->taken_count++;

    if (page->taken_count == 1)
        list_append(&allocator->roomy, &page->link);
    if (page->taken_count == UNIT_CELLS)
        list_remove(&page->link);
}
