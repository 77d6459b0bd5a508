// Small rules that several decisions share: shares, what fits, and the caps.
#pragma once

#include "policy/model.h"

// The largest fraction of any of the host's resources.
double dominant_share(const struct policy *policy, const struct amounts *amounts);

// ---- What fits ----------------------------------------------------------------------------------

// How many bundles a group's next grant is for.
unsigned group_step(const struct group *group);

// What the ledger lacks for the shape. `devices` may be NULL; see policy_place().
resource_set shape_lacks(const struct shape *shape, const struct ledger *ledger, uint64_t preferred,
                         uint64_t *devices);

// Takes what the shape needs from a ledger that does not lack it.
void shape_take(const struct shape *shape, struct ledger *ledger);

// ---- Caps ---------------------------------------------------------------------------------------

static inline int class_own_count(const struct class *class)
{
    return class->lease_count - class->inbound_count + class->away_count;
}

// The lower of those that apply; INT_MAX if none does.
static inline int class_cap(const struct class *class, bool is_inbound)
{
    return is_inbound ? class->cap : MIN(class->cap, class->client_cap);
}

// Whether `more` leases beyond those that the class has would leave no room for another.
static inline bool class_is_at_cap(const struct class *class, bool is_inbound, int more)
{
    return class->lease_count + more >= class->cap ||
           (!is_inbound && class_own_count(class) + more >= class->client_cap);
}

// When a task that needs so much `cpu` may go past the class's soft cap; 0 if that is not reached.
int64_t class_soft_cap_until_ns(const struct policy *policy, const struct class *class,
                                bool is_inbound, int64_t cpu);

// A class that has no cap, hard or soft, can break none.
static inline void policy_mark_class_changed(struct policy *policy, const struct class *class)
{
    policy->is_filled = false;
    if (class_cap(class, false) != INT_MAX || class->lending_count > 0)
        policy_mark_changed(policy);
}

// The caps of a channel. No cap applies to a group.

static inline int channel_cap(const struct channel *channel)
{
    return channel->group ? INT_MAX : class_cap(channel->class, channel->is_inbound);
}

static inline bool channel_is_at_cap(const struct channel *channel, int more)
{
    return !channel->group && class_is_at_cap(channel->class, channel->is_inbound, more);
}

int64_t channel_soft_cap_until_ns(const struct policy *policy, const struct channel *channel);

// Whether neither kind of cap stops it.
bool channel_may_start(const struct policy *policy, const struct channel *channel);
