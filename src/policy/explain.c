// Why work waits, and whether it always will.
#include "policy/rules.h"

static struct obstacle shortage(enum obstacle_kind kind, const struct shape *shape,
                                const struct ledger *ledger)
{
    resource_set lacking = shape_lacks(shape, ledger, 0, NULL);
    if (!lacking)
        return (struct obstacle){.kind = OBSTACLE_NONE};

    int resource = 31 - __builtin_clz(lacking);
    return (struct obstacle){
        .kind = kind,
        .resource = resource,
        .need = shape->key.needs.of[resource],
        .free = MAX(ledger->amounts.of[resource], 0),
        .total = shape->key.space->total.amounts.of[resource],
    };
}

static struct obstacle at_cap(int count, int cap)
{
    return (struct obstacle){.kind = OBSTACLE_CAP, .count = count, .cap = cap};
}

struct obstacle policy_explain(const struct policy *policy, unsigned number)
{
    const struct channel *channel = &policy->channels[number];
    const struct shape *shape = channel->shape;
    const struct class *class = channel->class;

    if (!shape->key.space->is_open)
        return (struct obstacle){.kind = OBSTACLE_BUNDLE};

    struct obstacle obstacle = shortage(OBSTACLE_INFEASIBLE, shape, &shape->key.space->total);
    if (obstacle.kind)
        return obstacle;
    if (channel_is_at_cap(channel, 0))
        return class->lease_count >= class->cap ? at_cap(class->lease_count, class->cap)
                                                : at_cap(class_own_count(class), class->client_cap);

    int64_t until_ns = channel_soft_cap_until_ns(policy, channel);
    if (until_ns > policy->tick_ns)
        return (struct obstacle){
            .kind = OBSTACLE_SOFT_CAP,
            .count = class->lease_count,
            .cap = policy->host.total.amounts.of[RESOURCE_CPU] / shape->key.needs.of[RESOURCE_CPU],
            .until_ns = until_ns,
        };

    obstacle = shortage(OBSTACLE_SHORTAGE, shape, &shape->key.space->free);
    if (!obstacle.kind && channel_waits(channel))
        obstacle.kind = OBSTACLE_HELD;
    return obstacle;
}

// What would keep a task of the channel from starting if every lease but the marked ones came back.
// A paused class and infeasible work wait for somebody else, not for us.
static struct obstacle lasting_obstacle(const struct policy *policy, const struct channel *channel)
{
    if (!channel_space(channel)->is_open)
        channel = channel->parent_group;

    const struct shape *shape = channel->shape;
    struct ledger room = shape->key.space->total;
    int in_class = 0;

    FOR_EACH(const struct lease, lease, &policy->leases, in_policy) {
        if (channel->is_actor && lease->channel == channel)
            return lease->marked ? at_cap(1, 1) : (struct obstacle){.kind = OBSTACLE_NONE};

        in_class += lease->marked && lease->channel->class == channel->class &&
                    (!lease->channel->is_inbound || channel_cap(channel) == channel->class->cap);
        if (lease->marked && lease_space(lease) == shape->key.space)
            ledger_add(&room, &lease->held, lease->devices, -1);
    }

    // A bundle is as stuck as any task in it.
    FOR_EACH(const struct lease, lease, &policy->bundles, in_policy)
        if (lease->marked && shape->key.space == &policy->host)
            ledger_add(&room, &lease->held, lease->devices, -1);

    if (!shape->feasible || channel->class->cap == 0)
        return (struct obstacle){.kind = OBSTACLE_NONE};
    if (in_class >= channel_cap(channel))
        return at_cap(in_class, channel_cap(channel));
    return shortage(OBSTACLE_SHORTAGE, shape, &room);
}

static void mark_bundles(struct policy *policy)
{
    FOR_EACH(struct lease, lease, &policy->bundles, in_policy)
        lease->marked = false;
    FOR_EACH(struct lease, lease, &policy->leases, in_policy)
        if (lease->marked && lease_space(lease) != &policy->host)
            LIST_OWNER(lease_space(lease), struct bundle, space)->lease.marked = true;
}

// Marks every lease that waits, and then clears the mark of each whose wait could end if only the
// marked ones stayed for ever, until nothing changes.
static void mark_stuck(struct policy *policy, const struct wait *waits, int count)
{
    struct lease *leases = policy->lease_table;
    FOR_EACH(struct lease, lease, &policy->leases, in_policy)
        lease->marked = false;
    for (int i = 0; i < count; i++)
        leases[waits[i].lease].marked = leases[waits[i].lease].asked != ACTION_EVICT;

    for (bool changed = true; changed;) {
        changed = false;
        mark_bundles(policy);
        for (const struct wait *wait = waits; wait < waits + count; wait++) {
            if (!leases[wait->lease].marked ||
                (wait->for_lease ? leases[wait->target].marked
                                 : lasting_obstacle(policy, &policy->channels[wait->target]).kind))
                continue;
            leases[wait->lease].marked = false;
            changed = true;
        }
    }
}

// Failing a task that has not started loses no work; failing the newest unwinds the least.
int policy_find_deadlock(struct policy *policy, const struct wait *waits, int count,
                         struct obstacle *cause)
{
    mark_stuck(policy, waits, count);

    const struct lease *leases = policy->lease_table;
    const struct wait *best = NULL;
    for (const struct wait *wait = waits; wait < waits + count; wait++) {
        if (!leases[wait->lease].marked)
            continue;
        if (!best || (wait->for_lease != best->for_lease
                          ? best->for_lease
                          : leases[wait->lease].granted_ns > leases[best->lease].granted_ns))
            best = wait;
    }
    if (!best)
        return -1;

    *cause = best->for_lease ? (struct obstacle){.kind = OBSTACLE_NONE}
                             : lasting_obstacle(policy, &policy->channels[best->target]);
    return (int)(best - waits);
}
