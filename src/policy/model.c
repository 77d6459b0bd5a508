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
    policy->totals = *totals;
    policy->free = *totals;
    list_init(&policy->leases);
    list_init(&policy->waiting);
    return policy;
}

void policy_destroy(struct policy *policy)
{
    free(policy);
}

double class_share(const struct policy *policy, const struct class *class,
                   const struct amounts *returned)
{
    double share = 0;
    for (int resource = 0; resource < RESOURCES_MAX; resource++) {
        int64_t held = class->held.of[resource] - (returned ? returned->of[resource] : 0);
        if (held > 0)
            share = MAX(share, (double)held / (double)policy->totals.of[resource]);
    }
    return share;
}

// A channel that has had its turn has been waiting only since then, however old its tasks are.
struct standing channel_standing(const struct channel *channel)
{
    return (struct standing){
        .priority = channel->priority,
        .starving = channel->starving,
        .share = channel->class->share,
        .lease_count = channel->lease_count,
        .since_ns = MAX(channel->oldest_ns, channel->served_ns),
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

    if (channel->heap_place)
        heap_remove(shape, channel);

    channel->starving = channel->starving && channel->demand > 0 && channel->lease_count == 0;
    channel->standing = channel_standing(channel);
    if (channel->demand > 0 && shape->feasible && !class_is_at_cap(channel->class))
        heap_insert(shape, channel);

    if (!was_pending && shape->heap_size > 0)
        policy->pending[policy->pending_count++] = shape;
    if (was_pending && shape->heap_size == 0)
        unlist_shape(policy, shape);
}

static void refile_class(struct policy *policy, struct class *class)
{
    class->share = class_share(policy, class, NULL);
    FOR_EACH(struct channel, channel, &class->channels, in_class)
        refile(policy, channel);
}

void policy_set_class(struct policy *policy, unsigned number, int cap)
{
    struct class *class = &policy->classes[number];
    if (!class->channels.next)
        list_init(&class->channels);

    class->cap = cap;
    refile_class(policy, class);
}

static struct shape *find_shape(struct policy *policy, const struct amounts *needs)
{
    struct shape *unused = &policy->shapes[policy->shape_end];
    for (struct shape *shape = policy->shapes; shape < policy->shapes + policy->shape_end;
         shape++) {
        if (shape->channel_count == 0)
            unused = shape;
        else if (memcmp(&shape->needs, needs, sizeof *needs) == 0)
            return shape;
    }

    policy->shape_end += unused == &policy->shapes[policy->shape_end];
    unused->needs = *needs;
    unused->feasible = amounts_cover(&policy->totals, needs);
    return unused;
}

void policy_open_channel(struct policy *policy, unsigned number, const struct channel_terms *terms)
{
    struct channel *channel = &policy->channels[number];
    *channel = (struct channel){
        .class = &policy->classes[terms->class],
        .shape = find_shape(policy, &terms->needs),
        .priority = terms->priority,
    };

    channel->shape->channel_count++;
    list_append(&channel->class->channels, &channel->in_class);
}

void policy_close_channel(struct policy *policy, unsigned number)
{
    struct channel *channel = &policy->channels[number];
    policy_set_demand(policy, number, 0, 0);
    list_remove(&channel->in_class);
    channel->shape->channel_count--;
}

void policy_set_demand(struct policy *policy, unsigned number, uint64_t demand, int64_t oldest_ns)
{
    struct channel *channel = &policy->channels[number];
    bool moves = (demand > 0) != (channel->demand > 0) || oldest_ns != channel->oldest_ns;

    if (demand == 0)
        list_remove(&channel->in_waiting);
    else if (channel->demand == 0)
        list_append(&policy->waiting, &channel->in_waiting);

    channel->demand = demand;
    channel->oldest_ns = oldest_ns;
    if (moves)
        refile(policy, channel);
}

static void count_lease(struct policy *policy, struct channel *channel, int change)
{
    amounts_add(&policy->free, &channel->shape->needs, -change);
    amounts_add(&channel->class->held, &channel->shape->needs, change);
    channel->lease_count += change;
    channel->class->lease_count += change;
    refile_class(policy, channel->class);
}

void policy_lease_began(struct policy *policy, unsigned number, unsigned channel, int64_t now_ns)
{
    struct lease *lease = &policy->lease_table[number];
    *lease = (struct lease){.channel = &policy->channels[channel], .granted_ns = now_ns};
    list_append(&policy->leases, &lease->in_policy);
    count_lease(policy, lease->channel, 1);
}

void policy_lease_ended(struct policy *policy, unsigned number, int64_t now_ns)
{
    struct lease *lease = &policy->lease_table[number];
    list_remove(&lease->in_policy);
    lease->channel->served_ns = now_ns;
    count_lease(policy, lease->channel, -1);
}

void policy_tick(struct policy *policy, int64_t now_ns)
{
    FOR_EACH(struct channel, channel, &policy->waiting, in_waiting) {
        bool starving = channel->lease_count == 0 &&
                        now_ns - channel->standing.since_ns >= policy->settings.starvation_limit_ns;
        if (starving != channel->starving) {
            channel->starving = starving;
            refile(policy, channel);
        }
    }
}
