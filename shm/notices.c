#include "shm/notices.h"

#include "base/fault.h"
#include "shm/bits.h"
#include "shm/block.h"
#include "shm/task.h"

enum { TOP_WORDS = PAGES_MAX / 64 / 64, PAGE_WORDS = UNIT_CELLS / 64 };

static _Atomic uint64_t *leaves(const struct segment *segment, client_id reader)
{
    return reader == CLIENT_POOL ? segment->board->pool_notices : segment->board->client_notices;
}

void notices_post(const struct segment *segment, client_id reader, cell_id cell)
{
    struct desk *desk = &segment->board->desks[reader];

    atomic_fetch_or(&leaves(segment, reader)[cell / 64], bit_of(cell));
    bits_set(desk->notice_pages, cell / UNIT_CELLS);
    bits_set(desk->notice_groups, cell / UNIT_CELLS / 64);
}

struct notice_reader notices_reader(const struct stock *stock)
{
    return (struct notice_reader){.stock = stock, .leaf_index = PAGE_WORDS};
}

static bool take_groups(struct desk *desk, struct notice_reader *reader)
{
    for (unsigned tried = 0; tried < TOP_WORDS && !reader->groups; tried++) {
        reader->top_index = (reader->top_index + 1) % TOP_WORDS;
        reader->groups = bits_take(&desk->notice_groups[reader->top_index]);
    }
    return reader->groups != 0;
}

// The page may have gone to another client since the notice was posted, or since the reader was
// last here. Its bits are then that client's.
static bool may_read_page(const struct notice_reader *reader)
{
    const struct stock *stock = reader->stock;
    if (stock->client == CLIENT_POOL)
        return block_page_owner(stock->segment, reader->page, &(client_id){0});
    return reader->page < stock->segment->books->page_units && stock_uses_page(stock, reader->page);
}

static cell_id cell_at(const struct notice_reader *reader, unsigned bit)
{
    return reader->page * UNIT_CELLS + (reader->leaf_index - 1) * 64 + bit;
}

static bool take_cells(struct notice_reader *reader)
{
    if (reader->cells)
        return true;
    if (!may_read_page(reader))
        reader->leaf_index = PAGE_WORDS;

    _Atomic uint64_t *words = leaves(reader->stock->segment, reader->stock->client);
    while (!reader->cells && reader->leaf_index < PAGE_WORDS)
        reader->cells = bits_take(&words[reader->page * PAGE_WORDS + reader->leaf_index++]);

    for (uint64_t cells = reader->cells; cells;)
        task_fetch(reader->stock->segment, cell_at(reader, bits_pop(&cells)));
    return reader->cells != 0;
}

cell_id notices_next(struct notice_reader *reader)
{
    struct desk *desk = &reader->stock->segment->board->desks[reader->stock->client];

    while (!take_cells(reader)) {
        if (reader->pages) {
            reader->page = reader->group * 64 + bits_pop(&reader->pages);
            reader->leaf_index = 0;
        } else if (take_groups(desk, reader)) {
            reader->group = reader->top_index * 64 + bits_pop(&reader->groups);
            reader->pages = bits_take(&desk->notice_pages[reader->group]);
            FAULT_POINT(notices_taken);
        } else {
            return 0;
        }
    }

    return cell_at(reader, bits_pop(&reader->cells));
}

bool notices_posted(const struct segment *segment, client_id client)
{
    uint64_t any = 0;
    for (unsigned i = 0; i < TOP_WORDS; i++)
        any |= atomic_load(&segment->board->desks[client].notice_groups[i]);
    return any != 0;
}

bool notices_held(const struct notice_reader *reader)
{
    return reader->cells || reader->pages || reader->groups || reader->leaf_index < PAGE_WORDS;
}
