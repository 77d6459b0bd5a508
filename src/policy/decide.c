#include "policy/decide.h"

#include "base/invariant.h"
#include "policy/fill.h"
#include "policy/leases.h"
#include "policy/pending.h"
#include "policy/preempt.h"
#include "policy/rules.h"

// The first of the other channels that wait for the lease's place under its class's cap, or NULL.
static const struct channel *rival_under_cap(const struct policy *policy, const struct lease *lease)
{
    const struct channel *own = lease->channel;
    if (!channel_is_at_cap(own, 0) && own->class->lending_count == 0)
        return NULL;
    return pending_first_capped(policy, own);
}

// All the leases concerned halt, or those with short tasks would keep the excess going.
static enum action what_limits_ask(const struct policy *policy, const struct lease *lease)
{
    if (lease_may_be_asked(lease, ACTION_HALT) &&
        (channel_is_at_cap(lease->channel, -1) || lease_is_overdrawn(lease)))
        return ACTION_HALT;
    if (lease_may_be_asked(lease, ACTION_CONTEST) && rival_under_cap(policy, lease))
        return ACTION_CONTEST;
    return ACTION_NONE;
}

static struct decision enforce_limits(struct policy *policy)
{
    FOR_EACH(struct lease, lease, &policy->leases, in_policy) {
        enum action action = what_limits_ask(policy, lease);
        if (action != ACTION_NONE)
            return lease_ask(policy, lease, action);
    }
    return (struct decision){.action = ACTION_NONE};
}

void decide_check(const struct policy *policy)
{
    FOR_EACH(const struct lease, lease, &policy->leases, in_policy)
        INVARIANT(!policy->limits_hold || what_limits_ask(policy, lease) == ACTION_NONE);
}

static bool lacks_what_is_held(const struct summary *summary, const void *context)
{
    const struct lease *lease = context;
    const struct space *space = lease_space(lease);
    return (!summary->space || summary->space == space) &&
           (summary_may_lack(summary, &space->free) & lease->held_set);
}

// Whether a channel that goes before `limit` waits for what the lease holds. For one of the lease's
// own class the shares do not count, since they are one and the same.
static bool has_rival_before(const struct policy *policy, const struct lease *lease,
                             struct rank limit)
{
    const struct channel *own = lease->channel;
    struct query query = {
        .test = lacks_what_is_held, .context = lease, .before = &limit, .except = &own->item};
    if (pending_first(policy, &query))
        return true;

    limit.share = &own->class->share;
    const struct channel *capped = rival_under_cap(policy, lease);
    return (capped && order_pending(&capped->item.rank, &limit) < 0) ||
           pending_first_in_class(policy, own->class, &query);
}

// Whether a rival would come first if the lease were given back now. `first` is the channel that
// goes before all others, if any may start.
static bool must_yield(const struct policy *policy, const struct lease *lease,
                       const struct channel *first, int64_t now_ns)
{
    const struct channel *own = lease->channel;
    if (now_ns - lease->granted_ns < policy->settings.quantum_ns) {
        const struct channel *capped = rival_under_cap(policy, lease);
        return (capped && capped->priority > own->priority) ||
               (first && first->priority > own->priority &&
                has_rival_before(policy, lease, order_head_of(own->priority)));
    }

    struct amounts held = own->class->held;
    amounts_add_only(&held, channel_needs(own), own->shape->key.needed, -1);
    double share = dominant_share(policy, &held) / own->class->weight;
    struct rank after = {
        .priority = own->priority,
        .share = &share,
        .lease_count = own->lease_count - 1,
        .since_ns = now_ns,
    };
    return has_rival_before(policy, lease, after);
}

static struct decision rotate(struct policy *policy, int64_t now_ns)
{
    const struct channel *first = pending_first(policy, &(struct query){0});
    FOR_EACH(struct lease, lease, &policy->leases, in_policy)
        if (lease->asked == ACTION_CONTEST && (first || lease->channel->class->pending_count > 0) &&
            must_yield(policy, lease, first, now_ns))
            return lease_ask(policy, lease, ACTION_RECALL);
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
        decision = fill_next(policy);
        policy->is_filled = decision.action == ACTION_NONE;
    }

    if (decision.action == ACTION_NONE)
        decision = rotate(policy, now_ns);
    if (decision.action == ACTION_NONE)
        decision = preempt_next(policy, now_ns);
    return decision;
}
