// The orderings. Each is a list of comparators, tried in turn until one tells the two apart.
#include "policy/order.h"

#include <stdlib.h>

#include "base/macros.h"

#define LOWER_FIRST(a, b) COMPARE_NUMBERS(a, b)
#define HIGHER_FIRST(a, b) LOWER_FIRST(b, a)

// Defines a comparator that goes by one field.
#define BY(name, type, direction, field)                        \
    static int name(const struct type *a, const struct type *b) \
    {                                                           \
        return direction(a->field, b->field);                   \
    }

#define COMPARE(table, a, b)                                       \
    ({                                                             \
        int order = 0;                                             \
        for (size_t i = 0; i < COUNT_OF(table) && order == 0; i++) \
            order = (table)[i](a, b);                              \
        order;                                                     \
    })

// ---- Who gets the next lease --------------------------------------------------------------------

static int longest_starving(const struct rank *a, const struct rank *b)
{
    return a->starving && b->starving ? LOWER_FIRST(a->since_ns, b->since_ns)
                                      : HIGHER_FIRST(a->starving, b->starving);
}

BY(higher_priority, rank, HIGHER_FIRST, priority)
BY(lower_share, rank, LOWER_FIRST, share[0])
BY(below_minimum, rank, HIGHER_FIRST, below_minimum)
BY(fewer_leases, rank, LOWER_FIRST, lease_count) // so that a class's channels take turns
BY(oldest, rank, LOWER_FIRST, since_ns)
BY(lower_number, rank, LOWER_FIRST, channel)

// Written out, so that the compiler inlines them: a decision makes hundreds of these comparisons.
int order_pending(const struct rank *a, const struct rank *b)
{
    // clang-format off
    return higher_priority(a, b)
        ?: longest_starving(a, b)
        ?: lower_share(a, b)
        ?: below_minimum(a, b)
        ?: fewer_leases(a, b)
        ?: oldest(a, b)
        ?: lower_number(a, b);
    // clang-format on
}

struct rank order_head_of(int priority)
{
    static const double no_share = 0;
    return (struct rank){
        .priority = priority, .starving = true, .share = &no_share, .since_ns = INT64_MIN};
}

// ---- Who is preempted first. It is not the pending order reversed. ------------------------------

BY(lower_priority, victim, LOWER_FIRST, priority)
BY(surplus_first, victim, HIGHER_FIRST, is_surplus)
BY(more_gpus, victim, HIGHER_FIRST, gpus)
BY(fewer_gpus, victim, LOWER_FIRST, gpus)
BY(larger_share, victim, HIGHER_FIRST, share)
BY(smaller_share, victim, LOWER_FIRST, share)
BY(newest, victim, HIGHER_FIRST, started_ns)
BY(last_bundle, victim, HIGHER_FIRST, bundle)

static int (*const victim_orders[][5])(const struct victim *, const struct victim *) = {
    [EVICT_LARGER_FIRST] = {lower_priority, surplus_first, more_gpus, newest, last_bundle},
    [EVICT_SMALLER_FIRST] = {lower_priority, surplus_first, fewer_gpus, newest, last_bundle},
    [EVICT_LARGER_SHARE_FIRST] = {lower_priority, surplus_first, larger_share, newest, last_bundle},
    [EVICT_SMALLER_SHARE_FIRST] = {lower_priority, surplus_first, smaller_share, newest,
                                   last_bundle},
};

static int compare_victims(const void *a, const void *b, void *mode)
{
    return COMPARE(victim_orders[*(enum victim_order *)mode], a, b);
}

void order_victims(struct victim *victims, size_t count, enum victim_order mode)
{
    qsort_r(victims, count, sizeof *victims, compare_victims, &mode);
}

// ---- Who is ended when memory runs short --------------------------------------------------------

enum { SMALLEST_WORTH_ENDING = 1000 }; // as a fraction of the limit

// All that a task has is over, if it has asked for none. Otherwise it would be the safer for that.
static uint64_t overdraft(const struct memory_user *user)
{
    return user->size > user->asked_size ? user->size - user->asked_size : 0;
}

static int furthest_over(const struct memory_user *a, const struct memory_user *b)
{
    return HIGHER_FIRST(overdraft(a), overdraft(b));
}

BY(retriable_first, memory_user, HIGHER_FIRST, retriable)
BY(newest_user, memory_user, HIGHER_FIRST, started_ns)

static int (*const memory_order[])(const struct memory_user *, const struct memory_user *) = {
    furthest_over,
    retriable_first,
    newest_user,
};

int policy_choose_for_memory(const struct memory_user *users, int count, uint64_t limit_size)
{
    int chosen = -1;
    for (int next = 0; next < count; next++)
        if (users[next].size >= limit_size / SMALLEST_WORTH_ENDING &&
            (chosen < 0 || COMPARE(memory_order, &users[next], &users[chosen]) < 0))
            chosen = next;
    return chosen;
}
