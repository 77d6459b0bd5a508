#include "scheduler/report/ahead.h"

#include "scheduler/alloc/backlog.h"
#include "scheduler/alloc/obstacles.h"
#include "scheduler/state/channels.h"

struct search {
    weir_task id;
    int64_t before_ns; // a task that was submitted later ends the search of its lane
    uint64_t count;
    uint64_t max;
};

static bool count_if_ahead(weir_task id, void *context)
{
    struct search *search = context;
    bool is_ahead = id != search->id && search->count < search->max &&
                    task_at(segment, id)->submitted_ns <= search->before_ns;
    search->count += is_ahead;
    return is_ahead;
}

uint64_t ahead_in_lane(weir_task id, lane_id lane, uint64_t max)
{
    struct search search = {id, NEVER_NS, 0, max};
    lane_walk(segment, lane, AHEAD_MAX, count_if_ahead, &search);
    return search.count;
}

static bool is_in_same_space(const struct channel_key *a, const struct channel_key *b)
{
    return a->as.work.group == b->as.work.group && a->as.work.bundle == b->as.work.bundle;
}

static bool needs_the_same(const struct channel_key *own, const struct obstacle *obstacle,
                           const struct channel_key *other)
{
    if (obstacle->kind == OBSTACLE_SHORTAGE)
        return other->needs.of[obstacle->resource] > 0;

    for (int resource = RESOURCE_CPU; resource < RESOURCES_MAX; resource++)
        if (obstacle->kind == OBSTACLE_HELD && own->needs.of[resource] && other->needs.of[resource])
            return true;
    return false;
}

// Whether the other channel's tasks wait for what this one's do, and could take it.
static bool competes(channel_id channel, const struct obstacle *obstacle, channel_id other)
{
    const struct channel_key *own = channels_key(channel);
    const struct channel_key *key = channels_key(other);
    bool is_same_class = key->class == own->class;
    if (own->kind != CHANNEL_TASKS || key->kind != CHANNEL_TASKS || key->priority < own->priority ||
        (key->priority == own->priority && !is_same_class))
        return false;

    struct obstacle theirs = obstacles_find(other);
    if (obstacles_is_lasting(&theirs) || theirs.kind == OBSTACLE_BUNDLE)
        return false;
    if (obstacle->kind == OBSTACLE_CAP || obstacle->kind == OBSTACLE_SOFT_CAP)
        return is_same_class;
    return theirs.kind != OBSTACLE_CAP && is_in_same_space(own, key) &&
           needs_the_same(own, obstacle, key);
}

uint64_t ahead_in_pool(weir_task id, lane_id own_lane, channel_id channel,
                       const struct obstacle *obstacle)
{
    struct search search = {id, 0, ahead_in_lane(id, own_lane, AHEAD_MAX), AHEAD_MAX};

    FOR_EACH_CHANNEL(other) {
        if (other != channel && !competes(channel, obstacle, other))
            continue;

        bool is_more_urgent = channels_key(other)->priority > channels_key(channel)->priority;
        search.before_ns = is_more_urgent ? NEVER_NS : task_at(segment, id)->submitted_ns;
        FOR_EACH_LANE(lane, other)
            if (lane != own_lane)
                lane_walk(segment, lane, AHEAD_MAX, count_if_ahead, &search);
    }
    return search.count;
}
