// A pass takes the shapes in the order of their first channels. If one fits, it gets the grant. If
// not, it contests the leases in its way; and if it is starving, what it needs is held from those
// behind it. The pass visits only the shapes for which one of these would make a difference.
#include "policy/fill.h"

#include "policy/leases.h"
#include "policy/pending.h"
#include "policy/preempt.h"
#include "policy/rules.h"

struct pass {
    struct policy *policy;
    const struct rank *position; // of the last shape or claimant that was dealt with
    unsigned claimants_done;
    bool has_exempt;       // some nested work fits in what is free, and no hold applies to it
    resource_set at_stake; // a hold on any other resource cannot change who gets the grant
};

static struct ledger *available_in(const struct pass *pass, struct space *space)
{
    if (space->pass != pass->policy->pass)
        space->available = space->free;
    space->pass = pass->policy->pass;
    return &space->available;
}

// ---- Tests for searches -------------------------------------------------------------------------

static bool fits_in_free(const struct summary *summary, const void *context)
{
    (void)context;
    return !summary->space || !summary_lacks(summary, &summary->space->free);
}

static bool fits_in_available(const struct summary *summary, const void *pass)
{
    return !summary->space || !summary_lacks(summary, available_in(pass, summary->space));
}

static bool fits_and_needs_more(const struct summary *summary, const void *context)
{
    const struct pass *pass = context;
    return (summary->needed & ~pass->at_stake & ~resource_bit(RESOURCE_WORKER)) &&
           fits_in_available(summary, pass);
}

// Holding for work that needs what no waiting brings back would stop everything.
static bool is_worth_holding_for(const struct summary *summary, const struct pass *pass)
{
    struct space *space = summary->space;
    const struct ledger *available = available_in(pass, space);
    resource_set held =
        ledger_would_hold(available, summary->needed, summary_lacks(summary, available));
    return (held & (pass->at_stake | space->contestable)) &&
           !summary_lacks(summary, &space->attainable);
}

static bool makes_a_difference(const struct summary *summary, const void *context)
{
    const struct pass *pass = context;
    struct space *space = summary->space;
    return !space || (pass->has_exempt && fits_in_free(summary, NULL)) ||
           (space->contestable &&
            (space->contestable & summary_may_lack(summary, available_in(pass, space)))) ||
           ((summary->traits & TRAIT_STARVING) && is_worth_holding_for(summary, pass));
}

static bool has_key(const struct summary *summary, const void *context)
{
    const struct tree_key *key = context;
    if (summary->key)
        return summary->key == key;
    return (!summary->space || summary->space == key->space) &&
           amounts_cover(summary->most, &key->needs) && amounts_cover(&key->needs, summary->least);
}

// The first of the other channels of its shape that matches, or NULL.
static const struct channel *sibling_of(const struct pass *pass, const struct channel *channel,
                                        struct query query)
{
    if (channel->in_shape.next == channel->in_shape.previous)
        return NULL;

    query.test = has_key;
    query.context = &channel->shape->key;
    query.except = &channel->item;
    return pending_first(pass->policy, &query);
}

// ---- The pass -----------------------------------------------------------------------------------

// What victims free is held for those that they made way for. False if none comes before `next`.
static bool hold_for_next_claimant(struct pass *pass, const struct channel *next)
{
    struct policy *policy = pass->policy;
    if (pass->claimants_done == policy->claimant_count)
        return false;

    const struct channel *claimant = policy->claimants[pass->claimants_done];
    if (next && order_pending(&claimant->item.rank, &next->item.rank) >= 0)
        return false;

    struct ledger *available = available_in(pass, &policy->host);
    if (shape_lacks(claimant->shape, available, 0, NULL) & resource_bit(RESOURCE_GPU))
        available->amounts.of[RESOURCE_GPU] = 0;
    amounts_add(&available->amounts, channel_needs(claimant), -(int)claimant->claims);

    pass->claimants_done++;
    pass->position = &claimant->item.rank;
    pass->has_exempt = false;
    return true;
}

// What work that fits needs is at stake. So is all that is scarcer, since how much of that is left
// decides how far down a hold reaches.
static void find_what_is_at_stake(struct pass *pass, const struct channel *fitting)
{
    struct query query = {.test = fits_and_needs_more, .context = pass};
    pass->at_stake = pass->has_exempt ? ~(resource_set)0 : 0;
    for (; fitting; fitting = pending_first(pass->policy, &query)) {
        resource_set needed = fitting->shape->key.needed & ~resource_bit(RESOURCE_WORKER);
        pass->at_stake |= needed | -needed;
        if (pass->at_stake & resource_bit(RESOURCE_CPU))
            break;
    }
}

static struct channel *next_to_visit(struct pass *pass)
{
    struct channel *next;
    do {
        struct query query = {.test = fits_in_available, .context = pass};
        struct channel *fitting = pending_first(pass->policy, &query);

        find_what_is_at_stake(pass, fitting);
        query.test = makes_a_difference;
        query.before = fitting ? &fitting->item.rank : NULL;
        next = pending_first(pass->policy, &query) ?: fitting;
    } while (hold_for_next_claimant(pass, next));
    return next;
}

static struct decision grant(const struct pass *pass, const struct channel *channel)
{
    return (struct decision){.action = ACTION_GRANT, .channel = channel - pass->policy->channels};
}

static struct lease *lease_to_contest(const struct pass *pass, const struct channel *first,
                                      resource_set lacking)
{
    const struct space *space = channel_space(first);
    if (!(lacking & space->contestable))
        return NULL;

    bool is_alone = !sibling_of(pass, first, (struct query){0});
    FOR_EACH(struct lease, lease, &pass->policy->leases, in_policy)
        if (lease_may_be_asked(lease, ACTION_CONTEST) && (lease->held_set & lacking) &&
            lease_space(lease) == space && (lease->channel != first || !is_alone))
            return lease;
    return NULL;
}

static struct decision visit(struct pass *pass, const struct channel *first)
{
    const struct shape *shape = first->shape;
    struct space *space = channel_space(first);
    struct ledger *available = available_in(pass, space);
    resource_set lacking = shape_lacks(shape, available, 0, NULL);
    if (!lacking)
        return grant(pass, first);

    if (pass->has_exempt && !shape_lacks(shape, &space->free, 0, NULL)) {
        const struct channel *exempt =
            first->nested ? first : sibling_of(pass, first, (struct query){.traits = TRAIT_NESTED});
        if (exempt)
            return grant(pass, exempt);
    }

    // An idle lease is as good as free, so see what comes back before letting later work by.
    struct lease *lease = lease_to_contest(pass, first, lacking);
    if (lease)
        return lease_ask(pass->policy, lease, ACTION_CONTEST);

    // A search may find a starving channel behind a first that is not; the shape goes by its first.
    if (first->starving && !shape_lacks(shape, &space->attainable, 0, NULL) &&
        !sibling_of(pass, first, (struct query){.before = &first->item.rank}))
        ledger_hold(available, &shape->key.needs, lacking);
    return (struct decision){.action = ACTION_NONE};
}

static void pass_over(struct policy *policy, const struct rank *position)
{
    struct query query = {.traits = TRAIT_NOT_PASSED_OVER, .before = position};
    for (struct channel *channel; (channel = pending_first(policy, &query));) {
        channel->passed_over = true;
        pending_update_channel(policy, channel);
    }
}

// A task may also wait for its children by polling, and not be seen to be blocked. So unless some
// task is, nothing is held against nested work but what victims have freed.
static bool has_exempt(const struct policy *policy)
{
    return policy->lending_count == 0 &&
           pending_first(policy, &(struct query){.test = fits_in_free, .traits = TRAIT_NESTED});
}

struct decision fill_next(struct policy *policy)
{
    struct pass pass = {.policy = policy, .has_exempt = has_exempt(policy)};
    struct decision decision = {.action = ACTION_NONE};
    policy->pass++;
    preempt_sort_claimants(policy);

    for (struct channel *next; (next = next_to_visit(&pass));) {
        // A hold can leave a shape short that it comes too late to apply to.
        if (!pass.position || order_pending(pass.position, &next->item.rank) < 0) {
            pass.position = &next->item.rank;
            decision = visit(&pass, next);
        }
        if (decision.action != ACTION_NONE)
            break;
        pending_hide(policy, next->shape);
    }

    pending_show_all(policy);
    if (decision.action == ACTION_GRANT)
        pass_over(policy, pass.position);
    return decision;
}
