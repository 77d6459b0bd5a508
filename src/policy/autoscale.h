// How many more nodes the cluster's demand could use.
#pragma once

#include "base/resources.h"

// Work that waits, and would be allowed on a new node.
struct work_item {
    struct amounts needs;
    uint64_t count;
    int apart_from;        // if not 0, no two with this number can share a node
    bool fits_in_anywhere; // it is part of a group, whose other parts may lie on any node
};

// The room on a node that exists.
struct vacancy {
    struct amounts room;
    bool is_scaled; // the autoscaler started it
    int apart_from; // for autoscale_count()
};

// Packs the items, largest first, into the vacancies and then into new nodes with `node` each.
// Returns how many of those it takes, up to `max`. `vacancies` must have room for that many more.
// It reorders the items, and uses up the vacancies.
int autoscale_count(const struct amounts *node, struct work_item *items, int item_count,
                    struct vacancy *vacancies, int vacancy_count, int max);

// How long to submit nothing after this many allocations in a row have failed.
int64_t autoscale_rest_ns(int failures, int64_t interval_ns);
