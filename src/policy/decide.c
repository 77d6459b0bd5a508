// The decisions: which channel gets the next lease, and which leases must make way.
#include "base/macros.h"
#include "policy/model.h"

static struct decision ask(struct policy *policy, struct lease *lease, enum action action)
{
    lease->asked = action;
    return (struct decision){.action = action, .lease = lease - policy->lease_table};
}

// Whether the lease holds some of what `needs` lacks.
static bool is_in_the_way(const struct lease *lease, const struct amounts *needs,
                          const struct amounts *available)
{
    for (int resource = 0; resource < RESOURCES_MAX; resource++)
        if (needs->of[resource] > MAX(available->of[resource], 0) &&
            lease->channel->shape->needs.of[resource] > 0)
            return true;
    return false;
}

// The first of the other channels that wait for the lease's place under its class's cap, or NULL.
static const struct channel *rival_in_class(const struct lease *lease)
{
    const struct class *class = lease->channel->class;
    const struct channel *first = NULL;
    if (!class_is_at_cap(class))
        return NULL;

    FOR_EACH(const struct channel, channel, &class->channels, in_class)
        if (channel != lease->channel && channel->demand > 0 && channel->shape->feasible &&
            (!first || order_pending(&channel->standing, &first->standing) < 0))
            first = channel;
    return first;
}

static struct decision enforce_caps(struct policy *policy)
{
    FOR_EACH(struct lease, lease, &policy->leases, in_policy) {
        // All of them halt, or those with short tasks would keep the class over a lowered cap.
        const struct class *class = lease->channel->class;
        if (lease->asked < ACTION_HALT && class_is_at_cap(class) && class->lease_count > class->cap)
            return ask(policy, lease, ACTION_HALT);
        if (lease->asked < ACTION_CONTEST && rival_in_class(lease))
            return ask(policy, lease, ACTION_CONTEST);
    }
    return (struct decision){ACTION_NONE};
}

static void sort_pending(struct policy *policy)
{
    for (unsigned sorted = 1; sorted < policy->pending_count; sorted++) {
        struct shape *shape = policy->pending[sorted];
        struct shape **place = &policy->pending[sorted];
        for (; place > policy->pending &&
               order_pending(&shape_first(shape)->standing, &shape_first(place[-1])->standing) < 0;
             place--)
            place[0] = place[-1];
        *place = shape;
    }
}

// Holds resources from the scarcest down to the first that is short, like taking locks in order.
// So work that waits for a GPU leaves the CPUs to others, and yet what it has gathered it keeps.
static void hold(struct amounts *available, const struct amounts *needs)
{
    for (int resource = RESOURCES_MAX - 1; resource >= 0; resource--) {
        available->of[resource] -= needs->of[resource];
        if (needs->of[resource] > 0 && available->of[resource] < 0)
            return;
    }
}

static struct decision fill(struct policy *policy)
{
    struct amounts available = policy->free;
    sort_pending(policy);

    for (unsigned i = 0; i < policy->pending_count; i++) {
        const struct shape *shape = policy->pending[i];
        const struct channel *first = shape_first(shape);
        if (amounts_cover(&available, &shape->needs))
            return (struct decision){.action = ACTION_GRANT, .channel = first - policy->channels};

        // An idle lease is as good as free, so see what comes back before letting later work by.
        FOR_EACH(struct lease, lease, &policy->leases, in_policy)
            if (lease->asked < ACTION_CONTEST &&
                (lease->channel != first || shape->heap_size > 1) &&
                is_in_the_way(lease, &shape->needs, &available))
                return ask(policy, lease, ACTION_CONTEST);

        if (first->starving)
            hold(&available, &shape->needs);
    }
    return (struct decision){ACTION_NONE};
}

// Whether the rival would come first if the lease were given back now.
static bool must_yield(const struct policy *policy, const struct lease *lease,
                       const struct channel *rival, int64_t now_ns)
{
    const struct channel *own = lease->channel;
    if (!rival || rival == own)
        return false;
    if (rival->priority != own->priority)
        return rival->priority > own->priority;
    if (now_ns - lease->granted_ns < policy->settings.quantum_ns)
        return false;

    struct standing after = {
        .priority = own->priority,
        .share = class_share(policy, own->class, &own->shape->needs),
        .lease_count = own->lease_count - 1,
        .since_ns = now_ns,
    };
    struct standing theirs = rival->standing;
    if (rival->class == own->class)
        theirs.share = after.share;
    return order_pending(&theirs, &after) < 0;
}

static bool is_outranked(const struct policy *policy, const struct lease *lease, int64_t now_ns)
{
    for (unsigned i = 0; i < policy->pending_count; i++) {
        const struct shape *shape = policy->pending[i];
        if (is_in_the_way(lease, &shape->needs, &policy->free) &&
            must_yield(policy, lease, shape_first(shape), now_ns))
            return true;
    }
    return must_yield(policy, lease, rival_in_class(lease), now_ns);
}

static struct decision rotate(struct policy *policy, int64_t now_ns)
{
    FOR_EACH(struct lease, lease, &policy->leases, in_policy)
        if (lease->asked == ACTION_CONTEST && is_outranked(policy, lease, now_ns))
            return ask(policy, lease, ACTION_RECALL);
    return (struct decision){ACTION_NONE};
}

struct decision policy_next(struct policy *policy, int64_t now_ns)
{
    struct decision decision = enforce_caps(policy);
    if (decision.action == ACTION_NONE)
        decision = fill(policy);
    if (decision.action == ACTION_NONE)
        decision = rotate(policy, now_ns);
    return decision;
}
