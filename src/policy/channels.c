// What there is, and what waits: the totals, the classes, the channels and their demand.
#include <stdlib.h>

#include "policy/leases.h"
#include "policy/pending.h"
#include "policy/preempt.h"
#include "policy/rules.h"
#include "policy/shapes.h"

struct policy *policy_create(const struct policy_settings *settings, const struct amounts *totals)
{
    struct policy *policy = calloc(1, sizeof *policy);
    if (!policy)
        return NULL;

    policy->settings = *settings;
    policy->lowest_victim_priority = policy->lowest_young_priority = INT_MAX;
    list_init(&policy->waiting);
    list_init(&policy->leases);
    list_init(&policy->bundles);
    list_init(&policy->large_classes);
    list_init(&policy->hidden_shapes);
    list_init(&policy->evictions);
    list_init(&policy->host.shapes);

    int64_t gpus = totals->of[RESOURCE_GPU] / AMOUNT_ONE;
    space_open(&policy->host, totals, gpus > 0 ? UINT64_MAX >> (64 - gpus) : 0);
    return policy;
}

void policy_destroy(struct policy *policy)
{
    for (unsigned channel = 0; channel < CHANNELS_MAX; channel++)
        free(policy->channels[channel].group);
    free(policy);
}

void policy_set_totals(struct policy *policy, const struct amounts *totals)
{
    space_resize(&policy->host, totals);
    for (unsigned number = 0; number < CLASSES_MAX; number++)
        if (policy->classes[number].channels.next)
            pending_update_class(policy, &policy->classes[number]);
    FOR_EACH(struct shape, shape, &policy->host.shapes, in_space)
        pending_update_shape(policy, shape);
    policy_mark_changed(policy);
}

// ---- Classes ------------------------------------------------------------------------------------

void policy_set_class(struct policy *policy, unsigned number, int cap, double weight)
{
    struct class *class = &policy->classes[number];
    if (!class->channels.next) {
        list_init(&class->channels);
        list_init(&class->pending);
        class->client_cap = INT_MAX;
    }

    class->cap = cap == POLICY_NO_CAP ? INT_MAX : cap;
    class->weight = weight;
    pending_update_class(policy, class);
}

void policy_set_client_cap(struct policy *policy, unsigned number, int cap, int away)
{
    struct class *class = &policy->classes[number];
    class->client_cap = cap == POLICY_NO_CAP ? INT_MAX : cap;
    class->away_count = away;
    pending_update_class(policy, class);
}

// ---- Channels -----------------------------------------------------------------------------------

static void open_channel(struct policy *policy, unsigned number, const struct channel_terms *terms,
                         struct group *group)
{
    struct channel *parent = terms->group ? &policy->channels[terms->group] : NULL;
    struct channel *channel = &policy->channels[number];
    *channel = (struct channel){
        .class = &policy->classes[terms->class],
        .group = group,
        .parent_group = parent,
        .priority = terms->priority,
        .preemptible = terms->preemptible,
        .nested = terms->nested,
        .is_actor = terms->is_actor,
        .is_inbound = terms->is_inbound,
    };

    list_append(&channel->class->channels, &channel->in_class);
    shape_join(policy, channel, &terms->needs,
               parent ? &parent->group->bundles[terms->bundle].space : &policy->host);
    policy->ever_needed |= group ? resources_in(&group->needs) : channel->shape->key.needed;
    pending_update_channel(policy, channel);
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
        list_init(&group->bundles[i].space.shapes);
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
    shape_leave(policy, channel);

    free(channel->group);
    channel->group = NULL;
}

// ---- Demand, and time ---------------------------------------------------------------------------

void policy_set_demand(struct policy *policy, unsigned number, struct demand demand)
{
    struct channel *channel = &policy->channels[number];
    bool waited = channel_waits(channel);
    bool aged = demand.oldest_ns != channel->demand.oldest_ns;

    policy_mark_class_changed(policy, channel->class);
    channel->demand = demand;
    channel->claims = MIN(channel->claims, demand.count);
    if (waited == channel_waits(channel) && !aged)
        return;

    list_remove(&channel->in_waiting);
    if (channel_waits(channel))
        list_append(&policy->waiting, &channel->in_waiting);
    else
        channel->starving = channel->passed_over = false;
    pending_update_channel(policy, channel);
}

// One that has a lease, and is not passed over, has its fair share.
static bool is_starving(const struct policy *policy, const struct channel *channel)
{
    return (channel->lease_count == 0 || channel->passed_over) &&
           policy->tick_ns - channel->item.rank.since_ns >= policy->settings.starvation_limit_ns;
}

void policy_tick(struct policy *policy, int64_t now_ns)
{
    bool is_first = policy->tick_ns == 0;
    policy->tick_ns = now_ns;
    policy->plan_is_due = true;
    policy_mark_changed(policy);
    leases_age(policy);
    if (is_first)
        preempt_resume(policy, now_ns);

    // While a class lends, time alone can lift its soft cap.
    FOR_EACH(struct channel, channel, &policy->waiting, in_waiting) {
        bool starving = is_starving(policy, channel);
        if (starving != channel->starving || channel->class->lending_count > 0) {
            channel->starving = starving;
            pending_update_channel(policy, channel);
        }
    }
}
