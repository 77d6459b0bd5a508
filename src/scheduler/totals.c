#include "scheduler/totals.h"

#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "scheduler/catalog.h"
#include "scheduler/pool.h"

// Returns its number, or -1 if none is left.
static int find_resource(struct control *in, const char *name)
{
    int unused = -1;
    for (int resource = RESOURCES_MAX - 1; resource > RESOURCE_WORKER; resource--) {
        if (strcmp(in->resource_names[resource], name) == 0)
            return resource;
        if (!in->resource_names[resource][0])
            unused = resource;
    }

    if (unused >= 0)
        text_copy(in->resource_names[unused], RESOURCE_NAME_SIZE, name);
    return unused;
}

static int number_list(struct control *in, const struct resource_list *list,
                       struct amounts *amounts)
{
    for (const struct resource *item = list->items; item < list->items + list->count; item++) {
        int resource = find_resource(in, item->name);
        if (resource < 0)
            return error_table_full("kinds of resource", RESOURCES_MAX);
        amounts->of[resource] = item->amount;
    }
    return 0;
}

void totals_found(struct control *fresh, const struct settings *given)
{
    text_copy(fresh->resource_names[RESOURCE_CPU], RESOURCE_NAME_SIZE, "cpu");
    text_copy(fresh->resource_names[RESOURCE_MEMORY], RESOURCE_NAME_SIZE, "memory");
    text_copy(fresh->resource_names[RESOURCE_GPU], RESOURCE_NAME_SIZE, "gpu");

    fresh->totals.of[RESOURCE_WORKER] = given->workers_max;
    number_list(fresh, &given->resources, &fresh->totals);
}

int totals_read_needs(const char *text, struct amounts *needs)
{
    struct resource_list list;
    *needs = (struct amounts){.of[RESOURCE_WORKER] = 1};
    return resources_parse_needs(text, &list) ?: number_list(control, &list, needs);
}

int totals_set(const char *text)
{
    struct resource_list list = {0};
    struct amounts totals = control->totals;
    int error = resources_parse(text, &list) ?: number_list(control, &list, &totals);
    catalog_loosen();
    if (error)
        return error;
    if (totals.of[RESOURCE_GPU] != control->totals.of[RESOURCE_GPU])
        return error_set(WEIR_EINVAL, "the GPUs are fixed when the pool starts");

    control->totals = totals;
    policy_set_totals(policy, &totals);
    pool_stir();
    return 0;
}

void totals_sweep(void)
{
    struct amounts in_use = control->totals;
    FOR_EACH_LIVE(channel, control->channels)
        for (int resource = 0; resource < RESOURCES_MAX; resource++)
            in_use.of[resource] |= control->channels.at[channel].key.needs.of[resource];

    for (int resource = RESOURCES_BUILT_IN; resource < RESOURCES_MAX; resource++)
        if (in_use.of[resource] == 0)
            control->resource_names[resource][0] = '\0';
}
