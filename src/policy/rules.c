#include "policy/rules.h"

enum { DOUBLINGS_MAX = 62 };

double dominant_share(const struct policy *policy, const struct amounts *amounts)
{
    const struct amounts *totals = &policy->host.total.amounts;
    double share = 0;
    FOR_EACH_RESOURCE(resource, policy->ever_needed)
        if (amounts->of[resource] > 0)
            share =
                MAX(share, (double)amounts->of[resource] / (double)MAX(totals->of[resource], 1));
    return share;
}

unsigned group_step(const struct group *group)
{
    return group->reserved < group->min ? group->min - group->reserved
                                        : group->reserved < group->count;
}

// Those that need the most of a GPU are placed first, since they are the hardest to fit.
static resource_set take_bundles(const struct group *group, struct ledger *ledger,
                                 uint64_t *devices)
{
    const struct bundle *bundles = &group->bundles[group->reserved];
    unsigned count = group_step(group);
    bool placed[BUNDLES_MAX] = {0};
    resource_set lacking = 0;

    for (unsigned done = 0; done < count; done++) {
        unsigned next = count;
        for (unsigned i = 0; i < count; i++)
            if (!placed[i] && (next == count || bundles[i].needs.of[RESOURCE_GPU] >
                                                    bundles[next].needs.of[RESOURCE_GPU]))
                next = i;

        placed[next] = true;
        lacking |= ledger_lacks(ledger, &bundles[next].needs, resources_in(&bundles[next].needs), 0,
                                &devices[next]);
        ledger_add(ledger, &bundles[next].needs, devices[next], -1);
    }
    return lacking;
}

resource_set shape_lacks(const struct shape *shape, const struct ledger *ledger, uint64_t preferred,
                         uint64_t *devices)
{
    uint64_t unwanted[BUNDLES_MAX];
    if (!shape->group)
        return ledger_lacks(ledger, &shape->key.needs, shape->key.needed, preferred,
                            devices ?: unwanted);

    struct ledger trial = *ledger;
    return take_bundles(shape->group, &trial, devices ?: unwanted);
}

void shape_take(const struct shape *shape, struct ledger *ledger)
{
    uint64_t devices[BUNDLES_MAX];
    if (shape->group) {
        take_bundles(shape->group, ledger, devices);
    } else {
        ledger_lacks(ledger, &shape->key.needs, shape->key.needed, 0, devices);
        ledger_add(ledger, &shape->key.needs, devices[0], -1);
    }
}

unsigned policy_place(const struct policy *policy, unsigned number, uint64_t preferred,
                      uint64_t *devices)
{
    const struct channel *channel = &policy->channels[number];
    const struct shape *shape = channel->shape;
    if (!shape->key.space->is_open || channel_is_at_cap(channel, 0) ||
        shape_lacks(shape, &shape->key.space->free, preferred, devices))
        return 0;
    return channel->group ? group_step(channel->group) : 1;
}

// Blocked tasks lend their CPUs, and if more of their class took those and blocked in turn, there
// would be no end to the workers. So a class without a cap may hold all the host's CPUs, lent ones
// included, and each lease beyond that waits twice as long as the last.
int64_t class_soft_cap_until_ns(const struct policy *policy, const struct class *class,
                                bool is_inbound, int64_t cpu)
{
    if (class->lending_count == 0 || class_cap(class, is_inbound) != INT_MAX || cpu == 0)
        return 0;

    int64_t over = class->held.of[RESOURCE_CPU] + cpu - policy->host.total.amounts.of[RESOURCE_CPU];
    if (over <= 0)
        return 0;

    int64_t excess = MIN((over - 1) / cpu, DOUBLINGS_MAX);
    int64_t max_ns = policy->settings.cap_backoff_max_ns;
    int64_t first_ns = policy->settings.cap_backoff_ns;
    return time_after(class->granted_ns, first_ns > max_ns >> excess ? max_ns : first_ns << excess);
}

int64_t channel_soft_cap_until_ns(const struct policy *policy, const struct channel *channel)
{
    if (channel->group)
        return 0;
    return class_soft_cap_until_ns(policy, channel->class, channel->is_inbound,
                                   channel_needs(channel)->of[RESOURCE_CPU]);
}

bool channel_may_start(const struct policy *policy, const struct channel *channel)
{
    return !channel_is_at_cap(channel, 0) &&
           channel_soft_cap_until_ns(policy, channel) <= policy->tick_ns;
}

int policy_client_room(const struct policy *policy, unsigned number)
{
    const struct class *class = &policy->classes[number];
    return MAX(class->client_cap - class_own_count(class), 0);
}
