// Amounts of resources, with the GPUs also counted one by one.
#pragma once

#include "base/resources.h"

struct ledger {
    struct amounts amounts;
    int gpu_end; // no GPU from here on is in this ledger
    int64_t gpus[GPUS_MAX];
};

// A bit for each resource.
typedef uint32_t resource_set;

static inline resource_set resource_bit(int resource)
{
    return (resource_set)1 << resource;
}

resource_set resources_in(const struct amounts *amounts);

// The resources that the ledger is short of. If there are none, `*devices` says which GPUs to take:
// `preferred` if they will do; else, for whole ones, the lowest that are free; and for a fraction,
// the one with the least left that fits.
resource_set ledger_lacks(const struct ledger *ledger, const struct amounts *needs,
                          uint64_t preferred, uint64_t *devices);

void ledger_add(struct ledger *ledger, const struct amounts *amounts, uint64_t devices, int times);

// Sets `needs` aside for work that lacks some of it, so that later work cannot take it.
void ledger_hold(struct ledger *ledger, const struct amounts *needs, resource_set lacking);
