// A binary heap of channels in pending order, from which any channel can be removed.
#include "policy/model.h"

static bool precedes(const struct channel *a, const struct channel *b)
{
    return order_pending(&a->standing, &b->standing) < 0;
}

static void put(struct shape *shape, size_t place, struct channel *channel)
{
    shape->heap[place] = channel;
    channel->heap_place = place;
}

// Fills the hole at `place` with `channel`, moving the hole up or down to where it belongs.
static void settle(struct shape *shape, size_t place, struct channel *channel)
{
    for (; place > 1 && precedes(channel, shape->heap[place / 2]); place /= 2)
        put(shape, place, shape->heap[place / 2]);

    for (size_t child; (child = 2 * place) <= shape->heap_size; place = child) {
        child += child < shape->heap_size && precedes(shape->heap[child + 1], shape->heap[child]);
        if (!precedes(shape->heap[child], channel))
            break;
        put(shape, place, shape->heap[child]);
    }

    put(shape, place, channel);
}

void heap_insert(struct shape *shape, struct channel *channel)
{
    settle(shape, ++shape->heap_size, channel);
}

void heap_remove(struct shape *shape, struct channel *channel)
{
    struct channel *last = shape->heap[shape->heap_size--];
    if (last != channel)
        settle(shape, channel->heap_place, last);
    channel->heap_place = 0;
}
