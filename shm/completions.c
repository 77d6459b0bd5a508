#include "shm/completions.h"

#include "base/fault.h"
#include "shm/bits.h"
#include "shm/block.h"

enum { TOP_WORDS = PAGES_MAX / 64 / 64, PAGE_WORDS = UNIT_CELLS / 64 };

static _Atomic uint64_t *leaves(const struct segment *segment, client_id reader)
{
    return reader == CLIENT_POOL ? segment->shared->pool_completions
                                 : segment->shared->client_completions;
}

void completions_post(const struct segment *segment, client_id reader, cell_id cell)
{
    struct client_slot *slot = &segment->shared->client_slots[reader];

    atomic_fetch_or(&leaves(segment, reader)[cell / 64], bit_of(cell));
    bits_set(slot->completion_pages, cell / UNIT_CELLS);
    bits_set(slot->completion_groups, cell / UNIT_CELLS / 64);
}

struct completion_reader completions_reader(const struct cell_allocator *allocator)
{
    return (struct completion_reader){.allocator = allocator, .leaf_index = PAGE_WORDS};
}

static bool take_groups(struct client_slot *slot, struct completion_reader *reader)
{
    for (unsigned tried = 0; tried < TOP_WORDS && !reader->groups; tried++) {
        reader->top_index = (reader->top_index + 1) % TOP_WORDS;
        reader->groups = bits_take(&slot->completion_groups[reader->top_index]);
    }
    return reader->groups != 0;
}

// The page may have gone to another client since the completion was posted, or since the reader was
// last here. Its bits are then that client's.
static bool may_read_page(const struct completion_reader *reader)
{
    const struct cell_allocator *allocator = reader->allocator;
    if (allocator->client == CLIENT_POOL)
        return block_page_owner(allocator->segment, reader->page, &(client_id){0});
    return reader->page < allocator->segment->control->page_units &&
           cell_allocator_uses_page(allocator, reader->page);
}

static cell_id cell_at(const struct completion_reader *reader, unsigned bit)
{
    return reader->page * UNIT_CELLS + (reader->leaf_index - 1) * 64 + bit;
}

static bool take_cells(struct completion_reader *reader)
{
    if (reader->cells)
        return true;
    if (!may_read_page(reader))
        reader->leaf_index = PAGE_WORDS;

    _Atomic uint64_t *words = leaves(reader->allocator->segment, reader->allocator->client);
    while (!reader->cells && reader->leaf_index < PAGE_WORDS)
        reader->cells = bits_take(&words[reader->page * PAGE_WORDS + reader->leaf_index++]);

    for (uint64_t cells = reader->cells; cells;)
        segment_fetch_cell(reader->allocator->segment, cell_at(reader, bits_pop(&cells)));
    return reader->cells != 0;
}

cell_id completions_next(struct completion_reader *reader)
{
    struct client_slot *slot =
        &reader->allocator->segment->shared->client_slots[reader->allocator->client];

    while (!take_cells(reader)) {
        if (reader->pages) {
            reader->page = reader->group * 64 + bits_pop(&reader->pages);
            reader->leaf_index = 0;
        } else if (take_groups(slot, reader)) {
            reader->group = reader->top_index * 64 + bits_pop(&reader->groups);
            reader->pages = bits_take(&slot->completion_pages[reader->group]);
            FAULT_POINT(completions_taken);
        } else {
            return 0;
        }
    }

    return cell_at(reader, bits_pop(&reader->cells));
}

bool completions_posted(const struct segment *segment, client_id client)
{
    uint64_t any = 0;
    for (unsigned i = 0; i < TOP_WORDS; i++)
        any |= atomic_load(&segment->shared->client_slots[client].completion_groups[i]);
    return any != 0;
}

bool completions_held(const struct completion_reader *reader)
{
    return reader->cells || reader->pages || reader->groups || reader->leaf_index < PAGE_WORDS;
}
