// Named amounts, such as "cpu=2,memory=1G": what a pool has, or what a task needs.
#pragma once

#include <stddef.h>

#include "base/limits.h"
#include "base/units.h"

// A pool numbers its resources. These come first, from the most to the least freely exchanged.
enum {
    RESOURCE_WORKER, // every lease needs one, which makes the limit on workers a total like any
    RESOURCE_CPU,
    RESOURCE_MEMORY, // in bytes
    RESOURCE_GPU,
    RESOURCES_BUILT_IN,
};

struct amounts {
    int64_t of[RESOURCES_MAX];
};

static inline void amounts_add(struct amounts *sum, const struct amounts *amounts, int times)
{
    for (int resource = 0; resource < RESOURCES_MAX; resource++)
        sum->of[resource] += times * amounts->of[resource];
}

// What is overdrawn does not stand in the way of work that needs none of it.
static inline bool amounts_cover(const struct amounts *available, const struct amounts *needs)
{
    for (int resource = 0; resource < RESOURCES_MAX; resource++)
        if (needs->of[resource] > 0 && needs->of[resource] > available->of[resource])
            return false;
    return true;
}

// A need for GPUs is a whole number of them, or a fraction of one. This is how much it takes of
// each.
static inline int64_t gpu_share(int64_t need)
{
    return need < AMOUNT_ONE ? need : AMOUNT_ONE;
}

// The same by name, in alphabetical order.
struct resource_list {
    int count;
    struct resource {
        char name[RESOURCE_NAME_SIZE];
        int64_t amount;
    } items[RESOURCES_MAX - RESOURCES_BUILT_IN];
};

// Adds what `text` names to the list, replacing earlier amounts. On an error the list is unchanged.
int resources_parse(const char *text, struct resource_list *list);

// Reads a task's needs, which have one cpu unless they name it. `text` may be NULL.
int resources_parse_needs(const char *text, struct resource_list *list);

// Adds a resource unless the list names it.
int resources_default(struct resource_list *list, const char *name, int64_t amount);

// -1 if the list does not name it.
int64_t resources_amount(const struct resource_list *list, const char *name);

struct figure resources_figure(const char *name, int64_t amount);

// For an amount that has been measured: to the nearest tenth.
static inline struct figure resources_rough_figure(const char *name, int64_t amount)
{
    return resources_figure(name,
                            (amount + AMOUNT_ONE / 20) / (AMOUNT_ONE / 10) * (AMOUNT_ONE / 10));
}

// Writes the amounts that are not zero. Returns the buffer.
char *resources_format(const struct resource_list *list, char *buffer, size_t size);
