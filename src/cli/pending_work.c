#include "cli/pending_work.h"

#include <string.h>
#include <sys/param.h>

#include "base/macros.h"
#include "base/placement.h"
#include "base/text.h"

enum { ITEMS_MAX = 16384 };

// The built-in ones have their usual numbers. The last stands for all that there is no room for.
static char names[RESOURCES_MAX][RESOURCE_NAME_SIZE];
static struct work_item items[ITEMS_MAX];
static int item_count;
static uint64_t unselected_count; // for their labels

static int number_of(const char *name)
{
    int number = RESOURCE_CPU;
    while (number < RESOURCES_MAX - 1 && *names[number] && strcmp(names[number], name) != 0)
        number++;
    text_copy(names[number], RESOURCE_NAME_SIZE, name);
    return number;
}

// With a `field`, each amount is that field of an object.
static struct amounts read_amounts(json_t *json, const char *field)
{
    struct amounts amounts = {0};
    const char *name;
    const json_t *value;
    json_object_foreach(json, name, value)
        amounts.of[number_of(name)] =
            json_amount_value(field ? json_object_get(value, field) : value);
    return amounts;
}

static void add_item(struct work_item item, const json_t *json, const char *labels)
{
    const char *selector = json_string_at(json, "on") ?: "";
    if (!placement_selects(selector, "", labels))
        unselected_count += strchr(selector, '=') ? item.count : 0;
    else if (item.count > 0 && item_count < ITEMS_MAX)
        items[item_count++] = item;
}

static void add_group(const json_t *group, int number, const char *labels)
{
    const char *strategy = json_string_at(group, "strategy") ?: "";
    bool is_one_piece = strcmp(strategy, "strict-pack") == 0;
    bool lies_apart = strcmp(strategy, "strict-spread") == 0;
    bool is_whole = json_integer_at(group, "reserved") == 0;
    struct amounts sum = {0};

    size_t index;
    json_t *bundle;
    json_array_foreach(json_object_get(group, "bundles"), index, bundle) {
        struct work_item item = {read_amounts(bundle, NULL), 1, lies_apart ? number : 0,
                                 is_whole && !json_string_at(group, "on")};
        if ((json_int_t)index < json_integer_at(group, "reserved"))
            continue;
        amounts_add(&sum, &item.needs, 1);
        if (!is_one_piece)
            add_item(item, group, labels);
    }

    // One that has begun can grow only where it is.
    add_item((struct work_item){sum, is_one_piece && is_whole, 0, false}, group, labels);
}

static void read_demand(const json_t *demand, const char *labels)
{
    size_t index;
    const json_t *item;
    json_array_foreach(json_object_get(demand, "shapes"), index, item)
        add_item((struct work_item){.needs = read_amounts(json_object_get(item, "needs"), NULL),
                                    .count = json_integer_at(item, "ready") +
                                             json_integer_at(item, "infeasible")},
                 item, labels);
    json_array_foreach(json_object_get(demand, "actors"), index, item)
        add_item((struct work_item){.needs = read_amounts(json_object_get(item, "needs"), NULL),
                                    .count = 1},
                 item, labels);
    json_array_foreach(json_object_get(demand, "groups"), index, item)
        add_group(item, (int)index + 1, labels);
}

// Slurm gives whole CPUs and GPUs, and memory in MiB.
static void size_for_items(struct resource_list *resources)
{
    for (int i = RESOURCE_CPU; i < RESOURCES_BUILT_IN; i++) {
        int64_t step = i == RESOURCE_MEMORY ? AMOUNT_ONE * (int64_t)MIB : AMOUNT_ONE;
        int64_t most = i == RESOURCE_CPU;
        for (const struct work_item *item = items; item < items + item_count; item++)
            most = MAX(most, item->needs.of[i]);
        if (most > 0)
            resources_default(resources, names[i], roundup(most, step));
    }
}

int pending_work_count_nodes(const json_t *demand, const json_t *nodes, const char *labels,
                             struct resource_list *resources, int max, struct pieces *pieces)
{
    memset(names, 0, sizeof names);
    number_of("cpu");
    number_of("memory");
    number_of("gpu");
    item_count = 0;
    unselected_count = 0;
    read_demand(demand, labels);
    if (resources->count == 0)
        size_for_items(resources);

    struct amounts node = {0};
    for (int i = 0; i < resources->count; i++)
        node.of[number_of(resources->items[i].name)] = resources->items[i].amount;

    *pieces = (struct pieces){.misfits = unselected_count};
    for (const struct work_item *item = items; item < items + item_count; item++) {
        if (amounts_cover(&node, &item->needs))
            pieces->fitting += item->count;
        else
            pieces->misfits += item->count;
    }

    static struct vacancy vacancies[2 * NODES_MAX];
    int count = 0;
    size_t index;
    const json_t *item;
    json_array_foreach(nodes, index, item) {
        const char *name = json_string_at(item, "name") ?: "";
        if (count < NODES_MAX && strcmp(json_string_at(item, "state") ?: "", "running") == 0)
            vacancies[count++] =
                (struct vacancy){.room = read_amounts(json_object_get(item, "resources"), "free"),
                                 .is_scaled = text_starts_with(name, SCALED_NODE_PREFIX)};
    }
    return autoscale_count(&node, items, item_count, vacancies, count, MIN(max, NODES_MAX));
}
