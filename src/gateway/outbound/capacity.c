#include "gateway/outbound/capacity.h"

#include <stdlib.h>
#include <string.h>

#include "base/invariant.h"
#include "gateway/membership/heartbeat.h"

enum { TRIP_SMOOTHING = 8 };

static struct capacity capacities[NODES_MAX];
static uint64_t version;

const struct capacity *capacity_of(const struct peer *peer)
{
    return &capacities[peer->index];
}

uint64_t capacity_version(void)
{
    return version;
}

void capacity_on_heard(const struct peer *peer)
{
    struct amounts total = {0};
    struct amounts free = {0};
    struct amounts load = {0};
    for (size_t i = 0; i < peer->heartbeat->n_resources; i++) {
        const Resource *resource = peer->heartbeat->resources[i];
        for (int number = 0; number < RESOURCES_MAX; number++) {
            if (strncmp(resource->name, control->resource_names[number], RESOURCE_NAME_SIZE) != 0)
                continue;
            total.of[number] = resource->total;
            free.of[number] = resource->free;
            load.of[number] = resource->load;
            break;
        }
    }

    struct capacity *capacity = &capacities[peer->index];
    struct view before = capacity->view;
    view_hear(&capacity->view, &total, &free, &load);
    version += memcmp(&before, &capacity->view, sizeof before) != 0;
    if (!capacity->classes)
        capacity->classes = gateway_allocate(CLASSES_MAX * sizeof *capacity->classes);
}

void capacity_on_lost(const struct peer *peer)
{
    struct capacity *capacity = &capacities[peer->index];
    if (invariants_are_checked())
        INVARIANT(capacity->view.sent.of[RESOURCE_WORKER] == 0);
    free(capacity->classes);
    *capacity = (struct capacity){0};
}

void capacity_follow_names(void)
{
    static char names[RESOURCES_MAX][RESOURCE_NAME_SIZE];
    if (memcmp(names, control->resource_names, sizeof names) == 0)
        return;

    memcpy(names, control->resource_names, sizeof names);
    FOR_EACH_PEER(peer)
        capacity_on_heard(peer);
}

// A heartbeat does not visit every class, so each catches up with it when it is next used.
static struct class_usage *usage_of(const struct peer *peer, class_id class)
{
    struct class_usage *usage = &capacities[peer->index].classes[class];
    if (usage->serial != peer->heartbeat->serial)
        usage->tasks_heard = usage->tasks;
    usage->serial = peer->heartbeat->serial;
    return usage;
}

void capacity_count(const struct peer *peer, class_id class, const struct amounts *needs, int tasks,
                    int slots)
{
    struct class_usage *usage = usage_of(peer, class);
    usage->tasks += tasks;
    usage->slots += slots;
    view_count(&capacities[peer->index].view, needs, tasks, slots);
    version += slots < 0;
}

void capacity_note_turn(const struct peer *peer)
{
    static uint64_t last_turn;
    capacities[peer->index].turn = ++last_turn;
}

// The estimate falls quickly and rises slowly, so one late answer moves it little.
void capacity_note_trip(const struct peer *peer, int64_t trip_ns)
{
    int64_t *estimate_ns = &capacities[peer->index].trip_ns;
    int64_t excess_ns = trip_ns - *estimate_ns;
    if (excess_ns < 0)
        *estimate_ns += excess_ns / 2;
    else
        *estimate_ns += MIN(excess_ns, MAX(*estimate_ns, MILLISECOND_NS)) / TRIP_SMOOTHING;
}

bool capacity_is_at_cap(const struct peer *peer, class_id class, uint64_t class_hash)
{
    const Cap *cap = heartbeat_find_cap(peer, class_hash);
    const struct class_usage *usage = usage_of(peer, class);
    return cap && usage->slots + MAX((int64_t)cap->used - usage->tasks_heard, 0) >= cap->cap;
}
