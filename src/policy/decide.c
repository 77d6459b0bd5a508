// The decisions: which channel gets the next lease, and which leases must make way between tasks.
#include "base/macros.h"
#include "policy/model.h"

// It goes to the back, so that asking many in a row does not search past the same ones each time.
static struct decision ask(struct policy *policy, struct lease *lease, enum action action)
{
    list_remove(&lease->in_policy);
    list_append(&policy->leases, &lease->in_policy);
    lease->asked = action;
    return (struct decision){.action = action, .lease = lease - policy->lease_table};
}

// `place` is that of its shape among those pending.
static struct decision grant(struct policy *policy, const struct channel *channel, unsigned place)
{
    while (place > 0)
        shape_first(policy->pending[--place])->passed_over = true;
    return (struct decision){.action = ACTION_GRANT, .channel = channel - policy->channels};
}

// An actor keeps its lease for life.
static bool may_be_asked(const struct lease *lease, enum action action)
{
    return lease->asked < action && !lease->channel->is_actor;
}

static bool is_in_the_way(const struct lease *lease, const struct shape *shape,
                          resource_set lacking)
{
    return lease_space(lease) == shape->space && (lease->held_set & lacking);
}

// The first of the other channels that wait for the lease's place under its class's cap, or NULL.
static const struct channel *rival_in_class(const struct lease *lease)
{
    const struct class *class = lease->channel->class;
    const struct channel *first = NULL;
    if (!channel_is_at_cap(lease->channel, 0) && class->lending_count == 0)
        return NULL;

    FOR_EACH(const struct channel, channel, &class->channels, in_class)
        if (channel != lease->channel && channel_waits(channel) && channel->shape->feasible &&
            !channel->heap_place &&
            (!first || order_pending(&channel->standing, &first->standing) < 0))
            first = channel;
    return first;
}

// A total is overdrawn if it has been lowered, or if a blocked task has taken its CPU back.
static bool is_overdrawn(const struct lease *lease)
{
    const struct amounts *free = &lease_space(lease)->free.amounts;
    for (resource_set held = lease->held_set; held; held &= held - 1)
        if (free->of[__builtin_ctz(held)] < 0)
            return true;
    return false;
}

// All the leases concerned halt, or those with short tasks would keep the excess going.
static struct decision enforce_limits(struct policy *policy)
{
    FOR_EACH(struct lease, lease, &policy->leases, in_policy) {
        if (may_be_asked(lease, ACTION_HALT) &&
            (channel_is_at_cap(lease->channel, -1) || is_overdrawn(lease)))
            return ask(policy, lease, ACTION_HALT);
        if (may_be_asked(lease, ACTION_CONTEST) && rival_in_class(lease))
            return ask(policy, lease, ACTION_CONTEST);
    }
    return (struct decision){.action = ACTION_NONE};
}

static void sort_pending(struct policy *policy)
{
    for (unsigned sorted = 1; sorted < policy->pending_count; sorted++) {
        struct shape *shape = policy->pending[sorted];
        const struct standing *standing = &shape_first(shape)->standing;

        struct shape **place = &policy->pending[sorted];
        for (; place > policy->pending &&
               order_pending(standing, &shape_first(place[-1])->standing) < 0;
             place--)
            place[0] = place[-1];
        *place = shape;
    }
}

static struct ledger *available_in(const struct policy *policy, struct space *space)
{
    if (space->pass != policy->pass)
        space->available = space->free;
    space->pass = policy->pass;
    return &space->available;
}

// What victims free is held for those that they made way for.
static void hold_for_claimants(struct policy *policy, const struct channel *next)
{
    struct ledger *available = available_in(policy, &policy->host);

    for (unsigned i = 0; i < policy->claimant_count; i++) {
        struct channel *claimant = policy->claimants[i];
        if (claimant->claims == 0 || claimant->claims_pass == policy->pass ||
            order_pending(&claimant->standing, &next->standing) >= 0)
            continue;

        claimant->claims_pass = policy->pass;
        if (shape_lacks(claimant->shape, available, 0, NULL) & resource_bit(RESOURCE_GPU))
            available->amounts.of[RESOURCE_GPU] = 0;
        amounts_add(&available->amounts, &claimant->shape->needs, -(int)claimant->claims);
    }
}

static void take_lasting(struct ledger *room, const struct list *leases, const struct space *space)
{
    FOR_EACH(const struct lease, lease, leases, in_policy)
        if (lease_space(lease) == space &&
            (lease->channel->group || lease->channel->is_actor || lease->lends))
            ledger_add(room, &lease->held, lease->devices, -1);
}

// No waiting brings back what actors and groups have, and blocked tasks may be waiting for the very
// work that a hold would keep out. Holding for work that needs any of that would stop everything.
static bool is_worth_holding_for(const struct policy *policy, const struct shape *shape)
{
    struct ledger room = shape->space->total;
    take_lasting(&room, &policy->leases, shape->space);
    take_lasting(&room, &policy->bundles, shape->space);
    return !shape_lacks(shape, &room, 0, NULL);
}

// A task may also wait for its children by polling, and not be seen to be blocked. So unless some
// task is, nothing is held against nested work but what victims have freed.
static const struct channel *first_exempt(const struct policy *policy, const struct shape *shape)
{
    const struct channel *first = NULL;
    for (unsigned place = 1; place <= shape->heap_size; place++) {
        const struct channel *channel = shape->heap[place];
        if (channel->nested && (!first || order_pending(&channel->standing, &first->standing) < 0))
            first = channel;
    }

    for (unsigned i = 0; first && i < policy->claimant_count; i++)
        if (policy->claimants[i]->claims_pass == policy->pass)
            return NULL;
    FOR_EACH(const struct lease, lease, &policy->leases, in_policy)
        if (lease->lends)
            return NULL;
    return first;
}

static struct decision fill(struct policy *policy)
{
    policy->pass++;
    sort_pending(policy);

    for (unsigned i = 0; i < policy->pending_count; i++) {
        const struct shape *shape = policy->pending[i];
        const struct channel *first = shape_first(shape);
        hold_for_claimants(policy, first);

        struct ledger *available = available_in(policy, shape->space);
        resource_set lacking = shape_lacks(shape, available, 0, NULL);
        if (!lacking)
            return grant(policy, first, i);

        bool is_only_held = !shape_lacks(shape, &shape->space->free, 0, NULL);
        const struct channel *exempt = is_only_held ? first_exempt(policy, shape) : NULL;
        if (exempt)
            return grant(policy, exempt, i);

        // An idle lease is as good as free, so see what comes back before letting later work by.
        FOR_EACH(struct lease, lease, &policy->leases, in_policy)
            if (may_be_asked(lease, ACTION_CONTEST) && is_in_the_way(lease, shape, lacking) &&
                (lease->channel != first || shape->heap_size > 1))
                return ask(policy, lease, ACTION_CONTEST);

        if (first->starving && is_worth_holding_for(policy, shape))
            ledger_hold(available, &shape->needs, lacking);
    }
    return (struct decision){.action = ACTION_NONE};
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

    struct amounts held = own->class->held;
    amounts_add(&held, &own->shape->needs, -1);
    struct standing after = {
        .priority = own->priority,
        .share = dominant_share(policy, &held) / own->class->weight,
        .lease_count = own->lease_count - 1,
        .since_ns = now_ns,
    };

    struct standing theirs = rival->standing;
    if (rival->class == own->class)
        theirs.share = after.share;
    return order_pending(&theirs, &after) < 0;
}

static struct decision rotate(struct policy *policy, int64_t now_ns)
{
    for (unsigned i = 0; i < policy->pending_count; i++) {
        const struct shape *shape = policy->pending[i];
        resource_set lacking = shape_lacks(shape, &shape->space->free, 0, NULL);

        FOR_EACH(struct lease, lease, &policy->leases, in_policy)
            if (lease->asked == ACTION_CONTEST && is_in_the_way(lease, shape, lacking) &&
                must_yield(policy, lease, shape_first(shape), now_ns))
                return ask(policy, lease, ACTION_RECALL);
    }

    FOR_EACH(struct lease, lease, &policy->leases, in_policy)
        if (lease->asked == ACTION_CONTEST &&
            must_yield(policy, lease, rival_in_class(lease), now_ns))
            return ask(policy, lease, ACTION_RECALL);
    return (struct decision){.action = ACTION_NONE};
}

// From the gentlest means to the harshest.
struct decision policy_next(struct policy *policy, int64_t now_ns)
{
    struct decision decision = {.action = ACTION_NONE};
    if (!policy->limits_hold) {
        decision = enforce_limits(policy);
        policy->limits_hold = decision.action == ACTION_NONE;
    }
    if (policy->limits_hold && !policy->is_filled) {
        decision = fill(policy);
        policy->is_filled = decision.action == ACTION_NONE;
    }

    if (decision.action == ACTION_NONE)
        decision = rotate(policy, now_ns);
    if (decision.action == ACTION_NONE)
        decision = preempt_next(policy, now_ns);
    return decision;
}
