#include "policy/leases.h"

#include "policy/pending.h"

// ---- Spaces -------------------------------------------------------------------------------------

void space_open(struct space *space, const struct amounts *totals, uint64_t devices)
{
    space->is_open = true;
    space->total = (struct ledger){0};
    ledger_add(&space->total, totals, devices, 1);
    space->free = space->attainable = space->total;
}

void space_resize(struct space *space, const struct amounts *totals)
{
    struct amounts change = *totals;
    amounts_add(&change, &space->total.amounts, -1);
    amounts_add(&space->free.amounts, &change, 1);
    amounts_add(&space->attainable.amounts, &change, 1);
    space->total.amounts = *totals;
}

static void count_if_contestable(const struct lease *lease, int change)
{
    if (!lease_may_be_asked(lease, ACTION_CONTEST))
        return;

    struct space *space = lease_space(lease);
    FOR_EACH_RESOURCE(resource, lease->held_set) {
        space->contestable_counts[resource] += change;
        if (space->contestable_counts[resource] > 0)
            space->contestable |= resource_bit(resource);
        else
            space->contestable &= ~resource_bit(resource);
    }
}

static void count_in_space(const struct lease *lease, int change)
{
    struct space *space = lease_space(lease);
    ledger_add_only(&space->free, &lease->held, lease->held_set, lease->devices, -change);
    if (lease_is_lasting(lease))
        ledger_add_only(&space->attainable, &lease->held, lease->held_set, lease->devices, -change);
    count_if_contestable(lease, change);
}

// ---- Leases that may be preempted, now or later -------------------------------------------------

static void note_if_preemptible(struct policy *policy, const struct lease *lease)
{
    if (!lease->channel->preemptible)
        return;

    policy->lowest_victim_priority = MIN(policy->lowest_victim_priority, lease->channel->priority);
    if (lease->started_ns != NEVER_NS &&
        policy->tick_ns - lease->started_ns < policy->settings.min_runtime_ns)
        policy->lowest_young_priority =
            MIN(policy->lowest_young_priority, lease->channel->priority);
}

void leases_age(struct policy *policy)
{
    policy->lowest_victim_priority = policy->lowest_young_priority = INT_MAX;
    FOR_EACH(const struct lease, lease, &policy->leases, in_policy)
        note_if_preemptible(policy, lease);
    FOR_EACH(const struct lease, lease, &policy->bundles, in_policy)
        note_if_preemptible(policy, lease);
}

bool policy_could_preempt(const struct policy *policy, unsigned channel)
{
    return policy->lowest_victim_priority < policy->channels[channel].priority;
}

bool policy_awaits_victims(const struct policy *policy, unsigned channel)
{
    return policy->lowest_young_priority < policy->channels[channel].priority;
}

// ---- The life of a lease ------------------------------------------------------------------------

// What runs in a bundle adds nothing to a share, since the bundle itself does.
static void count_lease(struct policy *policy, const struct lease *lease, int change)
{
    struct channel *channel = lease->channel;
    struct class *class = channel->class;

    count_in_space(lease, change);
    if (lease_space(lease) == &policy->host)
        amounts_add_only(&class->held, &lease->held, lease->held_set, change);

    channel->lease_count += change;
    class->lease_count += channel->group ? 0 : change;
    class->inbound_count += channel->is_inbound && !channel->group ? change : 0;
    pending_update_class(policy, class);
    pending_update_channel(policy, channel);
}

static void begin(struct policy *policy, struct lease *lease, struct channel *channel,
                  const struct amounts *needs, uint64_t devices, int64_t now_ns)
{
    *lease = (struct lease){
        .channel = channel,
        .held = *needs,
        .held_set = channel->group ? resources_in(needs) : channel->shape->key.needed,
        .devices = devices,
        .granted_ns = now_ns,
        .started_ns = channel->group || channel->is_actor ? now_ns : NEVER_NS,
    };

    list_append(channel->group ? &policy->bundles : &policy->leases, &lease->in_policy);
    channel->claims -= channel->claims > 0;
    channel->starving = channel->passed_over = false;
    channel->class->granted_ns = MAX(channel->class->granted_ns, now_ns);
    count_lease(policy, lease, 1);
    if (lease_is_overdrawn(lease))
        policy_mark_changed(policy);
    note_if_preemptible(policy, lease);
}

static void end(struct policy *policy, struct lease *lease, int64_t now_ns)
{
    list_remove(&lease->in_policy);
    list_remove(&lease->in_evictions);
    lease->channel->served_ns = now_ns;
    lease_set_asked(lease, ACTION_EVICT);
    count_lease(policy, lease, -1);
}

void policy_lease_began(struct policy *policy, unsigned lease, unsigned number, uint64_t devices,
                        int64_t now_ns)
{
    struct channel *channel = &policy->channels[number];
    begin(policy, &policy->lease_table[lease], channel, channel_needs(channel), devices, now_ns);
}

void policy_lease_ended(struct policy *policy, unsigned lease, int64_t now_ns)
{
    policy_lease_lends(policy, lease, false);
    end(policy, &policy->lease_table[lease], now_ns);
}

void policy_lease_lends(struct policy *policy, unsigned number, bool lends)
{
    struct lease *lease = &policy->lease_table[number];
    if (lease->lends == lends)
        return;

    count_in_space(lease, -1);
    lease->lends = lends;
    lease->held.of[RESOURCE_CPU] = lends ? 0 : channel_needs(lease->channel)->of[RESOURCE_CPU];
    lease->held_set = resources_in(&lease->held);
    count_in_space(lease, 1);

    policy->lending_count += lends ? 1 : -1;
    lease->channel->class->lending_count += lends ? 1 : -1;
    pending_update_class(policy, lease->channel->class);
    policy_mark_changed(policy);
}

void policy_lease_runs(struct policy *policy, unsigned number, int64_t started_ns, bool ending)
{
    struct lease *lease = &policy->lease_table[number];
    if (!lease->channel->is_actor)
        lease->started_ns = started_ns;
    note_if_preemptible(policy, lease);

    if (ending)
        lease_set_asked(lease, ACTION_EVICT);
}

void lease_set_asked(struct lease *lease, enum action action)
{
    count_if_contestable(lease, -1);
    lease->asked = action;
    count_if_contestable(lease, 1);
}

// It goes to the back, so that asking many in a row does not search past the same ones each time.
struct decision lease_ask(struct policy *policy, struct lease *lease, enum action action)
{
    list_remove(&lease->in_policy);
    list_append(&policy->leases, &lease->in_policy);
    lease_set_asked(lease, action);
    return (struct decision){.action = action, .lease = lease - policy->lease_table};
}

// ---- Bundles ------------------------------------------------------------------------------------

static void update_shapes_in(struct policy *policy, const struct bundle *bundle)
{
    FOR_EACH(struct shape, shape, &bundle->space.shapes, in_space)
        pending_update_shape(policy, shape);
}

void policy_bundle_reserved(struct policy *policy, unsigned number, uint64_t devices,
                            int64_t now_ns)
{
    struct channel *channel = &policy->channels[number];
    struct group *group = channel->group;
    struct bundle *bundle = &group->bundles[group->reserved++];
    group->kept = group->reserved;

    // A bundle counts as one worker of the host's, and does not limit those inside it.
    struct amounts totals = bundle->needs;
    totals.of[RESOURCE_WORKER] = policy->host.total.amounts.of[RESOURCE_WORKER];
    space_open(&bundle->space, &totals, devices);

    begin(policy, &bundle->lease, channel, &bundle->needs, devices, now_ns);
    pending_update_shape(policy, channel->shape);
    update_shapes_in(policy, bundle);
}

void policy_group_shrinks(struct policy *policy, unsigned number, unsigned kept)
{
    struct channel *channel = &policy->channels[number];
    struct group *group = channel->group;

    while (group->kept > kept) {
        struct bundle *bundle = &group->bundles[--group->kept];
        bundle->space.is_open = false;
        lease_set_asked(&bundle->lease, ACTION_EVICT);
        update_shapes_in(policy, bundle);
    }
    pending_update_shape(policy, channel->shape);
}

void policy_bundle_freed(struct policy *policy, unsigned number, int64_t now_ns)
{
    struct channel *channel = &policy->channels[number];
    struct group *group = channel->group;
    end(policy, &group->bundles[--group->reserved].lease, now_ns);
    pending_update_shape(policy, channel->shape);
}
