#include "gateway/admin/reports.h"

#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "gateway/core/gateway.h"
#include "gateway/membership/peers.h"

static json_t *report_node(const struct peer *peer)
{
    const Heartbeat *heartbeat = peer->heartbeat;
    json_t *resources = json_object();
    for (size_t i = 0; i < heartbeat->n_resources; i++) {
        const Resource *resource = heartbeat->resources[i];
        if (*resource->name)
            json_object_set_new(resources, resource->name,
                                json_pack("{s:o, s:o}", "total", json_amount(resource->total),
                                          "free", json_amount(MAX(resource->free, 0))));
    }

    const char *state = "silent";
    if (peer_is_near(peer))
        state = peer_takes_work(peer) ? "running" : "draining";
    return json_pack("{s:s, s:b, s:s, s:s, s:o}", "name", heartbeat->node, "local", false, "state",
                     state, "labels", heartbeat->labels, "resources", resources);
}

static const char *name_of(const json_t *node)
{
    return json_string_at(node, "name") ?: "";
}

// Takes over the item.
static void insert_by_name(json_t *array, json_t *item)
{
    size_t place = json_array_size(array);
    while (place > 0 && strverscmp(name_of(json_array_get(array, place - 1)), name_of(item)) > 0)
        place--;
    json_array_insert_new(array, place, item);
}

// A node that has been started again is there twice for a moment.
static bool has_newer_namesake(const struct peer *peer)
{
    FOR_EACH_PEER(other)
        if (other->heartbeat->founded_ns > peer->heartbeat->founded_ns && peer_is_node(other) &&
            strcmp(other->heartbeat->node, peer->heartbeat->node) == 0)
            return true;
    return false;
}

json_t *reports_add_nodes(json_t *nodes)
{
    FOR_EACH_PEER(peer)
        if (peer != self && peer_is_node(peer) && !has_newer_namesake(peer))
            insert_by_name(nodes, report_node(peer));
    return nodes;
}

static bool have_same(const json_t *one, const json_t *other, const char *key)
{
    return json_equal(json_object_get(one, key), json_object_get(other, key));
}

static void add_shape(json_t *shapes, json_t *shape)
{
    static const char *const counts[] = {"ready", "infeasible", "backlog"};
    size_t index;
    json_t *known;
    json_array_foreach(shapes, index, known) {
        if (!have_same(known, shape, "needs") || !have_same(known, shape, "on"))
            continue;
        for (size_t i = 0; i < COUNT_OF(counts); i++) {
            json_t *count = json_object_get(known, counts[i]);
            json_integer_set(count, json_integer_value(count) + json_integer_at(shape, counts[i]));
        }
        return;
    }
    json_array_append(shapes, shape);
}

static void add_demand(json_t *sum, json_t *node, const json_t *demand)
{
    size_t index;
    json_t *item;
    json_array_foreach(json_object_get(demand, "shapes"), index, item)
        add_shape(json_object_get(sum, "shapes"), item);

    static const char *const lists[] = {"actors", "groups"};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        json_array_foreach(json_object_get(demand, lists[i]), index, item) {
            json_object_set(item, "node", node);
            json_array_append(json_object_get(sum, lists[i]), item);
        }
    }

    if (json_is_true(json_object_get(demand, "cluster_full")))
        json_object_set_new(sum, "cluster_full", json_true());
    if (json_is_null(demand))
        json_array_append(json_object_get(sum, "unanswered"), node);
}

json_t *reports_merge_demand(json_t *demands)
{
    const char *name;
    json_t *item;
    json_t *nodes = json_array();
    json_object_foreach(demands, name, item)
        insert_by_name(nodes, json_pack("{s:s, s:O}", "name", name, "demand", item));

    size_t index;
    json_t *sum = json_pack("{s:[], s:[], s:[], s:b, s:[]}", "shapes", "actors", "groups",
                            "cluster_full", false, "unanswered");
    json_array_foreach(nodes, index, item)
        add_demand(sum, json_object_get(item, "name"), json_object_get(item, "demand"));
    json_decref(nodes);
    return sum;
}
