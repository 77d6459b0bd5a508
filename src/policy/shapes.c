#include "policy/shapes.h"

#include <string.h>

#include "policy/rules.h"

static struct shape **chain_of(struct policy *policy, const struct amounts *needs,
                               const struct space *space)
{
    uint64_t hash = (uintptr_t)space;
    for (int resource = 0; resource < RESOURCES_MAX; resource++)
        hash = (hash ^ hash >> 32 ^ (uint64_t)needs->of[resource]) * 0x9e3779b97f4a7c15;
    return &policy->shape_chains[(hash >> 32) % COUNT_OF(policy->shape_chains)];
}

static struct shape *create(struct policy *policy, const struct amounts *needs, struct space *space,
                            const struct group *group)
{
    struct shape *shape = policy->unused_shapes ?: &policy->shapes[policy->shape_end++];
    policy->unused_shapes = shape->next;

    *shape = (struct shape){.key = {.space = space, .needs = *needs}, .group = group};
    list_init(&shape->channels);
    list_append(&space->shapes, &shape->in_space);
    shape_judge(shape);
    return shape;
}

static struct shape *find_or_create(struct policy *policy, const struct amounts *needs,
                                    struct space *space)
{
    struct shape **link = chain_of(policy, needs, space);
    for (; *link; link = &(*link)->next)
        if ((*link)->key.space == space && memcmp(&(*link)->key.needs, needs, sizeof *needs) == 0)
            return *link;
    return *link = create(policy, needs, space, NULL);
}

void shape_join(struct policy *policy, struct channel *channel, const struct amounts *needs,
                struct space *space)
{
    channel->shape = channel->group ? create(policy, needs, space, channel->group)
                                    : find_or_create(policy, needs, space);
    list_append(&channel->shape->channels, &channel->in_shape);
}

void shape_leave(struct policy *policy, struct channel *channel)
{
    struct shape *shape = channel->shape;
    list_remove(&channel->in_shape);
    if (!list_is_empty(&shape->channels))
        return;

    if (!shape->group) {
        struct shape **link = chain_of(policy, &shape->key.needs, shape->key.space);
        while (*link != shape)
            link = &(*link)->next;
        *link = shape->next;
    }

    list_remove(&shape->in_space);
    shape->next = policy->unused_shapes;
    policy->unused_shapes = shape;
}

// A group's next bundles must fit beside those that it has.
void shape_judge(struct shape *shape)
{
    struct tree_key *key = &shape->key;
    struct ledger room = key->space->total;
    const struct group *group = shape->group;

    if (group) {
        key->needs = (struct amounts){0};
        for (unsigned i = 0; i < group_step(group); i++)
            amounts_add(&key->needs, &group->bundles[group->reserved + i].needs, 1);
        for (unsigned i = 0; i < group->reserved; i++)
            ledger_add(&room, &group->bundles[i].needs, group->bundles[i].lease.devices, -1);
    }

    key->needed = resources_in(&key->needs);
    shape->feasible = key->space->is_open && !shape_lacks(shape, &room, 0, NULL) &&
                      (!group || (group->kept == group->reserved && group_step(group) > 0));
}
