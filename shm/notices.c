#include "shm/notices.h"

#include "base/fault.h"
#include "shm/bits.h"
#include "shm/block.h"

enum { TOP_WORDS = PAGES_MAX / 64 / 64, PAGE_WORDS = UNIT_CELLS / 64 };

static _Atomic uint64_t *leaves(const struct segment *segment, client_id reader)
{
    return reader == CLIENT_POOL ? segment->board->pool_notices : segment->board->client_notices;
}

void notices_post(const struct segment *segment, client_id reader, cell_id cell)
{
    struct desk *desk = &segment->board->desks[reader];

    bits_set(leaves(segment, reader), cell);
    bits_set(desk->notice_pages, cell / UNIT_CELLS);
    bits_set(desk->notice_groups, cell / UNIT_CELLS / 64);
}

struct notice_reader notices_reader(client_id client)
{
    return (struct notice_reader){.client = client, .leaf_index = PAGE_WORDS};
}

static bool take_groups(struct desk *desk, struct notice_reader *reader)
{
    for (unsigned tried = 0; tried < TOP_WORDS && !reader->groups; tried++) {
        reader->top_index = (reader->top_index + 1) % TOP_WORDS;
        reader->groups = bits_take(&desk->notice_groups[reader->top_index]);
    }
    return reader->groups != 0;
}

static void begin_page(const struct segment *segment, struct notice_reader *reader)
{
    reader->page = reader->group * 64 + bits_pop(&reader->pages);

    // A late poster can point at a page that has since gone to another client, whose bits they are.
    client_id owner;
    if (block_page_owner(segment, reader->page, &owner) &&
        (reader->client == owner || reader->client == CLIENT_POOL))
        reader->leaf_index = 0;
}

static bool take_cells(const struct segment *segment, struct notice_reader *reader)
{
    _Atomic uint64_t *words = leaves(segment, reader->client) + (size_t)reader->page * PAGE_WORDS;
    while (!reader->cells && reader->leaf_index < PAGE_WORDS)
        reader->cells = bits_take(&words[reader->leaf_index++]);
    return reader->cells != 0;
}

cell_id notices_next(const struct segment *segment, struct notice_reader *reader)
{
    struct desk *desk = &segment->board->desks[reader->client];

    while (!take_cells(segment, reader)) {
        if (reader->pages) {
            begin_page(segment, reader);
        } else if (take_groups(desk, reader)) {
            reader->group = reader->top_index * 64 + bits_pop(&reader->groups);
            reader->pages = bits_take(&desk->notice_pages[reader->group]);
            FAULT_POINT(notices_taken);
        } else {
            return 0;
        }
    }

    return reader->page * UNIT_CELLS + (reader->leaf_index - 1) * 64 + bits_pop(&reader->cells);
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
