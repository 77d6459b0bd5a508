// Counts afresh all that the policy keeps a running count of, in time linear in what is open.
#include <string.h>

#include "base/invariant.h"
#include "policy/decide.h"
#include "policy/leases.h"
#include "policy/pending.h"
#include "policy/rules.h"

// Sums over all spaces and classes. The leases add to each, and their holders must take it to zero.
struct balance {
    int leases;
    int lending;
    int waiting;
    struct amounts used, lasting, in_shares;
    int contestable[RESOURCES_MAX];
    struct ledger host_free;
};

static void add_lease(const struct policy *policy, const struct lease *lease, struct balance *sum)
{
    INVARIANT(lease->channel->in_class.next && lease->channel->lease_count > 0);
    INVARIANT(lease->held_set == resources_in(&lease->held));
    INVARIANT(!lease->in_evictions.next || lease->asked == ACTION_EVICT);

    sum->leases++;
    sum->lending += lease->lends;
    amounts_add(&sum->used, &lease->held, 1);
    amounts_add(&sum->lasting, &lease->held, lease_is_lasting(lease));
    FOR_EACH_RESOURCE(resource, lease->held_set)
        sum->contestable[resource] += lease_may_be_asked(lease, ACTION_CONTEST);

    if (lease_space(lease) == &policy->host) {
        ledger_add(&sum->host_free, &lease->held, lease->devices, -1);
        amounts_add(&sum->in_shares, lease->lends ? channel_needs(lease->channel) : &lease->held,
                    1);
    }
}

static void check_space(const struct space *space, struct balance *sum)
{
    for (int resource = 0; resource < RESOURCES_MAX; resource++) {
        int64_t total = space->total.amounts.of[resource];
        int contestable = space->contestable_counts[resource];
        INVARIANT(space->free.amounts.of[resource] <= space->attainable.amounts.of[resource]);
        INVARIANT(space->attainable.amounts.of[resource] <= total);
        INVARIANT((contestable > 0) == ((space->contestable & resource_bit(resource)) != 0));

        sum->used.of[resource] -= total - space->free.amounts.of[resource];
        sum->lasting.of[resource] -= total - space->attainable.amounts.of[resource];
        sum->contestable[resource] -= contestable;
    }
}

static void check_class(const struct policy *policy, const struct class *class, struct balance *sum)
{
    int leases = 0;
    int inbound = 0;
    unsigned pending = 0;
    FOR_EACH(const struct channel, channel, &class->channels, in_class) {
        leases += channel->group ? 0 : channel->lease_count;
        inbound += channel->is_inbound && !channel->group ? channel->lease_count : 0;
        pending += channel->in_pending.next != NULL;
    }

    INVARIANT(class->lease_count == leases && class->inbound_count == inbound);
    INVARIANT(class->pending_count == pending && (pending > 0) == (class->tree.root != NULL));
    INVARIANT(class->share == dominant_share(policy, &class->held) / class->weight);
    sum->lending -= class->lending_count;
    amounts_add(&sum->in_shares, &class->held, -1);
}

static void check_channel(const struct policy *policy, const struct channel *channel,
                          struct balance *sum)
{
    const struct group *group = channel->group;
    INVARIANT(!group || (group->reserved <= group->count && group == channel->shape->group));
    INVARIANT(!group || channel->lease_count == (int)group->reserved);
    INVARIANT(channel_waits(channel) == (channel->in_waiting.next != NULL));
    INVARIANT(channel_waits(channel) || (!channel->starving && !channel->passed_over));
    INVARIANT(channel->claims <= channel->demand.count);
    INVARIANT(channel_space(channel)->is_open || !channel->shape->feasible);
    pending_check_channel(policy, channel);

    sum->leases -= channel->lease_count;
    sum->waiting -= channel_waits(channel);
    if (channel->class->channels.next == &channel->in_class)
        check_class(policy, channel->class, sum);
}

void policy_check(const struct policy *policy)
{
    struct balance sum = {.host_free = policy->host.total};
    FOR_EACH(const struct lease, lease, &policy->leases, in_policy)
        add_lease(policy, lease, &sum);
    FOR_EACH(const struct lease, lease, &policy->bundles, in_policy) {
        add_lease(policy, lease, &sum);
        check_space(&LIST_OWNER(lease, struct bundle, lease)->space, &sum);
    }
    FOR_EACH(const struct channel, channel, &policy->waiting, in_waiting)
        sum.waiting++;

    const struct ledger *free = &policy->host.free;
    INVARIANT(memcmp(&free->amounts, &sum.host_free.amounts, sizeof free->amounts) == 0);
    INVARIANT(memcmp(free->gpus, sum.host_free.gpus, sizeof free->gpus) == 0);
    INVARIANT(policy->lending_count == sum.lending);
    check_space(&policy->host, &sum);
    decide_check(policy);

    for (const struct shape *shape = policy->shapes; shape < policy->shapes + policy->shape_end;
         shape++)
        FOR_EACH(const struct channel, channel, &shape->channels, in_shape)
            check_channel(policy, channel, &sum);

    INVARIANT(sum.leases == 0 && sum.lending == 0 && sum.waiting == 0);
    for (int resource = 0; resource < RESOURCES_MAX; resource++) {
        INVARIANT(sum.used.of[resource] == 0 && sum.lasting.of[resource] == 0);
        INVARIANT(sum.in_shares.of[resource] == 0 && sum.contestable[resource] == 0);
    }
}
