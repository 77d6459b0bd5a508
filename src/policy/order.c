// The orderings. Each is a table of comparators, tried in turn until one tells the two apart.
#include "base/macros.h"
#include "policy/model.h"

#define LOWER_FIRST(a, b) (((a) > (b)) - ((a) < (b)))
#define HIGHER_FIRST(a, b) LOWER_FIRST(b, a)

static int higher_priority(const struct standing *a, const struct standing *b)
{
    return HIGHER_FIRST(a->priority, b->priority);
}

static int longest_starving(const struct standing *a, const struct standing *b)
{
    return a->starving && b->starving ? LOWER_FIRST(a->since_ns, b->since_ns)
                                      : HIGHER_FIRST(a->starving, b->starving);
}

static int lower_share(const struct standing *a, const struct standing *b)
{
    return LOWER_FIRST(a->share, b->share);
}

// The channels of one class have the same share; this makes them take turns.
static int fewer_leases(const struct standing *a, const struct standing *b)
{
    return LOWER_FIRST(a->lease_count, b->lease_count);
}

static int oldest(const struct standing *a, const struct standing *b)
{
    return LOWER_FIRST(a->since_ns, b->since_ns);
}

static int (*const pending_order[])(const struct standing *, const struct standing *) = {
    higher_priority, longest_starving, lower_share, fewer_leases, oldest,
};

int order_pending(const struct standing *a, const struct standing *b)
{
    int order = 0;
    for (size_t i = 0; i < COUNT_OF(pending_order) && order == 0; i++)
        order = pending_order[i](a, b);
    return order;
}
