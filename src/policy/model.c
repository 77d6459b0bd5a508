// Keeps the policy's picture up to date.
#include "policy/model.h"

#include <stdlib.h>
#include <string.h>

#include "base/macros.h"

struct policy *policy_create(const struct policy_settings *settings, const struct amounts *totals)
{
    struct policy *policy = calloc(1, sizeof *policy);
    if (!policy)
        return NULL;

    policy->settings = *settings;
    list_init(&policy->leases);
    list_init(&policy->bundles);
    list_init(&policy->waiting);
    list_init(&policy->evictions);

    int64_t gpus = totals->of[RESOURCE_GPU] / AMOUNT_ONE;
    ledger_add(&policy->host.total, totals, gpus > 0 ? UINT64_MAX >> (64 - gpus) : 0, 1);
    policy->host.free = policy->host.total;
    policy->host.is_open = true;
    return policy;
}

void policy_destroy(struct policy *policy)
{
    for (unsigned channel = 0; channel < CHANNELS_MAX; channel++)
        free(policy->channels[channel].group);
    free(policy);
}

// ---- Filing what waits --------------------------------------------------------------------------

// A channel that has had its turn has been waiting only since then, however old its tasks are.
static struct standing standing_of(const struct channel *channel)
{
    return (struct standing){
        .priority = channel->priority,
        .starving = channel->starving,
        .share = channel->class->share,
        .below_minimum = channel->group && channel->group->reserved < channel->group->min,
        .lease_count = channel->lease_count,
        .since_ns = MAX(channel->demand.oldest_ns, channel->served_ns),
    };
}

static void unlist_shape(struct policy *policy, const struct shape *shape)
{
    struct shape **place = policy->pending;
    while (*place != shape)
        place++;
    *place = policy->pending[--policy->pending_count];
}

// Puts the channel where it now belongs in its shape's heap, or takes it out.
static void refile(struct policy *policy, struct channel *channel)
{
    struct shape *shape = channel->shape;
    bool was_pending = shape->heap_size > 0;
    policy_unsettle(policy);

    if (channel->heap_place)
        heap_remove(shape, channel);

    channel->starving = channel->starving && channel_waits(channel);
    channel->passed_over = channel->passed_over && channel_waits(channel);
    channel->standing = standing_of(channel);
    if (channel_waits(channel) && shape->feasible && !channel_is_at_cap(channel, 0) &&
        soft_cap_until_ns(policy, channel) <= policy->tick_ns)
        heap_insert(shape, channel);

    if (!was_pending && shape->heap_size > 0)
        policy->pending[policy->pending_count++] = shape;
    if (was_pending && shape->heap_size == 0)
        unlist_shape(policy, shape);
}

static void refile_class(struct policy *policy, struct class *class)
{
    class->share = dominant_share(policy, &class->held) / class->weight;
    FOR_EACH(struct channel, channel, &class->channels, in_class)
        refile(policy, channel);
}

// A group's next bundles must fit beside those that it has.
static void judge_shape(struct shape *shape)
{
    struct ledger room = shape->space->total;
    const struct group *group = shape->group;

    if (group) {
        shape->needs = (struct amounts){0};
        for (unsigned i = 0; i < group_step(group); i++)
            amounts_add(&shape->needs, &group->bundles[group->reserved + i].needs, 1);
        for (unsigned i = 0; i < group->reserved; i++)
            ledger_add(&room, &group->bundles[i].needs, group->bundles[i].lease.devices, -1);
    }

    shape->feasible = shape->space->is_open && !shape_lacks(shape, &room, 0, NULL) &&
                      (!group || (group->kept == group->reserved && group_step(group) > 0));
}

// For the rare changes, of a total or a bundle, that can make work feasible or stop it being so.
static void judge_all(struct policy *policy)
{
    for (struct shape *shape = policy->shapes; shape < policy->shapes + policy->shape_end; shape++)
        if (shape->channel_count > 0)
            judge_shape(shape);
    FOR_EACH(struct channel, channel, &policy->waiting, in_waiting)
        refile(policy, channel);
}

void policy_set_demand(struct policy *policy, unsigned number, struct demand demand)
{
    struct channel *channel = &policy->channels[number];
    bool waited = channel_waits(channel);
    bool aged = demand.oldest_ns != channel->demand.oldest_ns;

    policy_unsettle(policy);
    channel->demand = demand;
    channel->claims = MIN(channel->claims, demand.count);
    if (waited == channel_waits(channel) && !aged)
        return;

    list_remove(&channel->in_waiting);
    if (channel_waits(channel))
        list_append(&policy->waiting, &channel->in_waiting);
    refile(policy, channel);
}

void policy_tick(struct policy *policy, int64_t now_ns)
{
    bool is_first = policy->tick_ns == 0;
    policy->tick_ns = now_ns;
    policy->plan_is_due = true;
    policy_unsettle(policy);
    if (is_first)
        preempt_resume(policy, now_ns);

    FOR_EACH(struct channel, channel, &policy->waiting, in_waiting) {
        // One that has a lease, and is not passed over, has its fair share.
        bool starving = (channel->lease_count == 0 || channel->passed_over) &&
                        now_ns - channel->standing.since_ns >= policy->settings.starvation_limit_ns;
        if (starving != channel->starving || channel->class->lending_count > 0) {
            channel->starving = starving;
            refile(policy, channel);
        }
    }
}

// ---- What there is ------------------------------------------------------------------------------

void policy_set_totals(struct policy *policy, const struct amounts *totals)
{
    struct space *host = &policy->host;
    amounts_add(&host->free.amounts, &host->total.amounts, -1);
    amounts_add(&host->free.amounts, totals, 1);
    host->total.amounts = *totals;
    policy_unsettle(policy);

    for (struct class *class = policy->classes; class < policy->classes + CLASSES_MAX; class ++)
        if (class->channels.next)
            refile_class(policy, class);
    judge_all(policy);
}

void policy_set_class(struct policy *policy, unsigned number, int cap, double weight)
{
    struct class *class = &policy->classes[number];
    if (!class->channels.next) {
        list_init(&class->channels);
        class->client_cap = INT_MAX;
    }

    class->cap = cap == POLICY_NO_CAP ? INT_MAX : cap;
    class->weight = weight;
    refile_class(policy, class);
}

void policy_set_client_cap(struct policy *policy, unsigned number, int cap, int away)
{
    struct class *class = &policy->classes[number];
    class->client_cap = cap == POLICY_NO_CAP ? INT_MAX : cap;
    class->away_count = away;
    refile_class(policy, class);
}

int policy_client_room(const struct policy *policy, unsigned number)
{
    const struct class *class = &policy->classes[number];
    return MAX(class->client_cap - class_own_count(class), 0);
}

static struct shape *find_shape(struct policy *policy, const struct amounts *needs,
                                struct space *space, const struct group *group)
{
    struct shape *end = &policy->shapes[policy->shape_end];
    struct shape *unused = end;
    for (struct shape *shape = policy->shapes; shape < end; shape++) {
        if (shape->channel_count == 0)
            unused = shape;
        else if (shape->space == space && shape->group == group &&
                 memcmp(&shape->needs, needs, sizeof *needs) == 0)
            return shape;
    }

    policy->shape_end += unused == end;
    unused->needs = *needs;
    unused->space = space;
    unused->group = group;
    judge_shape(unused);
    return unused;
}

static void open_channel(struct policy *policy, unsigned number, const struct channel_terms *terms,
                         struct group *group)
{
    struct space *space = terms->group
                              ? &policy->channels[terms->group].group->bundles[terms->bundle].space
                              : &policy->host;

    struct channel *channel = &policy->channels[number];
    *channel = (struct channel){
        .class = &policy->classes[terms->class],
        .shape = find_shape(policy, &terms->needs, space, group),
        .group = group,
        .parent_group = terms->group ? &policy->channels[terms->group] : NULL,
        .priority = terms->priority,
        .preemptible = terms->preemptible,
        .nested = terms->nested,
        .is_actor = terms->is_actor,
        .is_inbound = terms->is_inbound,
    };

    channel->shape->channel_count++;
    list_append(&channel->class->channels, &channel->in_class);
}

void policy_open_channel(struct policy *policy, unsigned number, const struct channel_terms *terms)
{
    open_channel(policy, number, terms, NULL);
}

bool policy_open_group(struct policy *policy, unsigned number, const struct channel_terms *terms,
                       const struct amounts *bundles, unsigned count, unsigned min)
{
    struct group *group = calloc(1, sizeof *group + count * sizeof *group->bundles);
    if (!group)
        return false;

    group->count = count;
    group->min = min;
    for (unsigned i = 0; i < count; i++) {
        group->bundles[i].needs = bundles[i];
        amounts_add(&group->needs, &bundles[i], 1);
    }

    open_channel(policy, number, terms, group);
    return true;
}

void policy_close_channel(struct policy *policy, unsigned number)
{
    struct channel *channel = &policy->channels[number];
    policy_set_demand(policy, number, (struct demand){0});
    list_remove(&channel->in_class);
    channel->shape->channel_count--;

    free(channel->group);
    channel->group = NULL;
}

// ---- What is held -------------------------------------------------------------------------------

// What runs in a bundle adds nothing to a share, since the bundle itself does.
static void count_lease(struct policy *policy, struct lease *lease, const struct amounts *needs,
                        int change)
{
    struct channel *channel = lease->channel;
    struct space *space = lease_space(lease);

    ledger_add(&space->free, needs, lease->devices, -change);
    if (space == &policy->host)
        amounts_add(&channel->class->held, needs, change);

    channel->lease_count += change;
    channel->class->lease_count += channel->group ? 0 : change;
    channel->class->inbound_count += channel->is_inbound && !channel->group ? change : 0;
    refile_class(policy, channel->class);
}

static void begin(struct policy *policy, struct lease *lease, struct channel *channel,
                  const struct amounts *needs, uint64_t devices, int64_t now_ns)
{
    *lease = (struct lease){
        .channel = channel,
        .held = *needs,
        .held_set = resources_in(needs),
        .devices = devices,
        .granted_ns = now_ns,
        .started_ns = channel->group || channel->is_actor ? now_ns : NEVER_NS,
    };

    list_append(channel->group ? &policy->bundles : &policy->leases, &lease->in_policy);
    channel->claims -= channel->claims > 0;
    channel->starving = channel->passed_over = false;
    channel->class->granted_ns = MAX(channel->class->granted_ns, now_ns);
    count_lease(policy, lease, needs, 1);
}

static void end(struct policy *policy, struct lease *lease, int64_t now_ns)
{
    list_remove(&lease->in_policy);
    list_remove(&lease->in_evictions);
    lease->channel->served_ns = now_ns;
    count_lease(policy, lease, &lease->held, -1);
}

void policy_lease_began(struct policy *policy, unsigned lease, unsigned number, uint64_t devices,
                        int64_t now_ns)
{
    struct channel *channel = &policy->channels[number];
    begin(policy, &policy->lease_table[lease], channel, &channel->shape->needs, devices, now_ns);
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

    int64_t lent = (lends ? 1 : -1) * lease->channel->shape->needs.of[RESOURCE_CPU];
    lease->lends = lends;
    lease->held.of[RESOURCE_CPU] -= lent;
    lease->held_set = resources_in(&lease->held);
    lease_space(lease)->free.amounts.of[RESOURCE_CPU] += lent;
    lease->channel->class->lending_count += lends ? 1 : -1;
    refile_class(policy, lease->channel->class);
}

void policy_lease_runs(struct policy *policy, unsigned number, int64_t started_ns, bool ending)
{
    struct lease *lease = &policy->lease_table[number];
    if (!lease->channel->is_actor)
        lease->started_ns = started_ns;

    if (ending)
        lease->asked = ACTION_EVICT;
}

void policy_bundle_reserved(struct policy *policy, unsigned number, uint64_t devices,
                            int64_t now_ns)
{
    struct channel *channel = &policy->channels[number];
    struct group *group = channel->group;
    struct bundle *bundle = &group->bundles[group->reserved++];
    group->kept = group->reserved;

    // A bundle counts as one worker of the host's, and does not limit those inside it.
    bundle->space = (struct space){.is_open = true};
    ledger_add(&bundle->space.total, &bundle->needs, devices, 1);
    bundle->space.total.amounts.of[RESOURCE_WORKER] =
        policy->host.total.amounts.of[RESOURCE_WORKER];
    bundle->space.free = bundle->space.total;

    begin(policy, &bundle->lease, channel, &bundle->needs, devices, now_ns);
    judge_all(policy);
}

void policy_group_shrinks(struct policy *policy, unsigned number, unsigned kept)
{
    struct group *group = policy->channels[number].group;
    group->kept = MIN(group->kept, kept);

    for (unsigned i = group->kept; i < group->reserved; i++) {
        group->bundles[i].space.is_open = false;
        group->bundles[i].lease.asked = ACTION_EVICT;
    }
    judge_all(policy);
}

void policy_bundle_freed(struct policy *policy, unsigned number, int64_t now_ns)
{
    struct group *group = policy->channels[number].group;
    end(policy, &group->bundles[--group->reserved].lease, now_ns);
    judge_all(policy);
}
