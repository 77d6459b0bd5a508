// What waits, and for how much: the report from which somebody could decide to add resources.
#include <inttypes.h>

#include "scheduler/actors.h"
#include "scheduler/catalog.h"
#include "scheduler/classes.h"
#include "scheduler/leases.h"
#include "scheduler/pool.h"
#include "scheduler/report.h"
#include "scheduler/totals.h"
#include "scheduler/why.h"
#include "shm/accounting.h"

struct tally {
    json_t *shapes;
    json_t *actors;
    json_t *groups;
    bool is_full;
    int64_t started[CLASSES_MAX]; // running, or counted as ready
};

static json_t *json_needs(const struct amounts *needs)
{
    struct resource_list list = accounting_name(control, needs);
    json_t *json = json_object();
    for (int i = 0; i < list.count; i++)
        json_object_set_new(json, list.items[i].name, json_amount(list.items[i].amount));
    return json;
}

static void add_to(json_t *shape, const char *key, uint64_t count)
{
    json_t *field = json_object_get(shape, key);
    json_integer_set(field, json_integer_value(field) + (json_int_t)count);
}

// The nodes that the work is tied to, as a selector; or null.
static json_t *json_on(const struct placement *placement)
{
    if (placement->strategy == STRATEGY_LOCAL)
        return json_string(control->membership.node);
    return *placement->selector && placement->strategy != STRATEGY_PREFER
               ? json_string(placement->selector)
               : json_null();
}

static json_t *find_shape(json_t *shapes, const struct channel_key *key)
{
    json_t *needs = json_needs(&key->needs);
    json_t *on = json_on(&key->placement);
    size_t index;
    json_t *shape;
    json_array_foreach(shapes, index, shape) {
        if (json_equal(json_object_get(shape, "needs"), needs) &&
            json_equal(json_object_get(shape, "on"), on)) {
            json_decref(on);
            json_decref(needs);
            return shape;
        }
    }

    shape = json_pack("{s:o, s:o, s:i, s:i, s:i}", "needs", needs, "on", on, "ready", 0,
                      "infeasible", 0, "backlog", 0);
    json_array_append_new(shapes, shape);
    return shape;
}

static bool is_short(enum obstacle_kind kind)
{
    return kind == OBSTACLE_SHORTAGE || kind == OBSTACLE_HELD;
}

// Tasks are ready if nothing but resources keeps them waiting.
static void tally_tasks(struct tally *tally, channel_id channel, enum obstacle_kind obstacle)
{
    const struct channel_key *key = key_of(channel);
    int64_t queued = (int64_t)report_count_queued(channel);
    uint64_t dependent = report_count_dependent(channel);
    if (queued + dependent == 0)
        return;

    int cap = classes_cap(key->class);
    int64_t infeasible = obstacle == OBSTACLE_INFEASIBLE ? queued : 0;
    int64_t ready = infeasible || obstacle == OBSTACLE_SOFT_CAP ? 0
                    : cap == WEIR_NO_CAP                        ? queued
                                         : MIN(queued, MAX(cap - tally->started[key->class], 0));
    tally->started[key->class] += ready;
    tally->is_full |= ready > 0 && is_short(obstacle);

    json_t *shape = find_shape(tally->shapes, key);
    add_to(shape, "ready", ready);
    add_to(shape, "infeasible", infeasible);
    add_to(shape, "backlog", queued - ready - infeasible + dependent);
}

static const char *state_name(enum obstacle_kind obstacle)
{
    return obstacle == OBSTACLE_INFEASIBLE ? "infeasible" : "pending";
}

static void tally_actor(struct tally *tally, channel_id channel, enum obstacle_kind obstacle)
{
    const struct channel_key *key = key_of(channel);
    const char *name = control->actors.at[channel_actor(key)].name;
    if (leases_count_holders(channel).count > 0 || control->channels.at[channel].placed ||
        (key->kind == CHANNEL_PROXY) || key->placement.is_inbound || actors_epitaph(channel) ||
        !catalog_is_open(channel))
        return;

    tally->is_full |= is_short(obstacle);
    json_array_append_new(tally->actors,
                          json_pack("{s:s?, s:s, s:s, s:o, s:o}", "name", *name ? name : NULL,
                                    "class", control->classes.at[key->class].name, "state",
                                    state_name(obstacle), "needs", json_needs(&key->needs), "on",
                                    json_on(&key->placement)));
}

static void tally_group(struct tally *tally, channel_id channel, enum obstacle_kind obstacle)
{
    const struct group_entry *group = &control->groups.at[channel_group(key_of(channel))];
    const struct placement *placement = &key_of(channel)->placement;
    uint32_t reserved = MAX(group->reserved, control->channels.at[channel].placed);
    if (!group->id || reserved == group->count || placement->is_inbound)
        return;

    json_t *bundles = json_array();
    for (uint32_t i = 0; i < group->count; i++)
        json_array_append_new(bundles, json_needs(&group->needs[i]));

    tally->is_full |= is_short(obstacle);
    json_array_append_new(
        tally->groups,
        json_pack("{s:o, s:s, s:i, s:i, s:o, s:s, s:o}", "id",
                  json_sprintf("%" PRIu64, (weir_group)group->id), "state", state_name(obstacle),
                  "min", (int)group->min, "reserved", (int)reserved, "bundles", bundles, "strategy",
                  placement_strategy_name(placement->strategy), "on", json_on(placement)));
}

// What could run on another node, and has not gone there, is short of room like any other work.
static enum obstacle_kind obstacle_in_cluster(channel_id channel)
{
    struct obstacle obstacle = why_channel(channel);
    if (why_is_infeasible(channel, &obstacle))
        return OBSTACLE_INFEASIBLE;
    return obstacle.kind == OBSTACLE_INFEASIBLE || obstacle.kind == OBSTACLE_ELSEWHERE
               ? OBSTACLE_SHORTAGE
               : obstacle.kind;
}

json_t *report_demand(void)
{
    struct tally tally = {.shapes = json_array(), .actors = json_array(), .groups = json_array()};
    FOR_EACH_LIVE(channel, control->channels) {
        struct holders holders = leases_count_holders(channel);
        tally.started[key_of(channel)->class] +=
            holders.count - holders.idle +
            (!is_groups_own(channel) ? control->channels.at[channel].outbound_quota +
                                           control->channels.at[channel].is_delegated
                                     : 0);
    }

    // An actor's tasks, and work in a bundle, need nothing beyond what the actor or the group does.
    FOR_EACH_LIVE(channel, control->channels) {
        const struct channel_key *key = key_of(channel);
        enum obstacle_kind obstacle = obstacle_in_cluster(channel);
        if (is_groups_own(channel))
            tally_group(&tally, channel, obstacle);
        else if (!channel_group(key))
            (channel_actor(key) ? tally_actor : tally_tasks)(&tally, channel, obstacle);
    }

    return json_pack("{s:o, s:o, s:o, s:b, s:[]}", "shapes", tally.shapes, "actors", tally.actors,
                     "groups", tally.groups, "cluster_full", tally.is_full, "unanswered");
}
