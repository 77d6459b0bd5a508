// Where work may run: a strategy, and a selector that picks nodes by name or by label.
//
// Labels are "KEY=VALUE,...". A selector is a list of terms, all of which must hold:
//
//     a|b          the node is called a or b
//     zone=x|y     it has one of these values for the label
//     zone!=x|y    it has none of them
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/limits.h"

enum { FOR_QUEUES = 1, FOR_GROUPS = 2 };

// The first for each use is its default.
#define STRATEGY_MAP(X)                                   \
    X(STRATEGY_SPILL, "spill", FOR_QUEUES)                \
    X(STRATEGY_PACK, "pack", FOR_GROUPS)                  \
    X(STRATEGY_LOCAL, "local", FOR_QUEUES | FOR_GROUPS)   \
    X(STRATEGY_SPREAD, "spread", FOR_QUEUES | FOR_GROUPS) \
    X(STRATEGY_HYBRID, "hybrid", FOR_QUEUES)              \
    X(STRATEGY_PREFER, "prefer", FOR_QUEUES)              \
    X(STRATEGY_STRICT_PACK, "strict-pack", FOR_GROUPS)    \
    X(STRATEGY_STRICT_SPREAD, "strict-spread", FOR_GROUPS)

enum strategy {
#define STRATEGY_NAME(name, ...) name,
    STRATEGY_MAP(STRATEGY_NAME) STRATEGY_COUNT,
};

// It is compared with memcmp(), so it has no padding and the selector is filled out with zeroes.
struct placement {
    uint32_t strategy;
    uint32_t is_inbound; // another node sent it here, so it goes no further
    char selector[LABELS_SIZE];
};

const char *placement_strategy_name(enum strategy strategy);

// Either text may be NULL.
int placement_parse(const char *strategy, const char *selector, int use,
                    struct placement *placement);

// Each checks the text, and copies it without the spaces around its parts.
int placement_parse_labels(const char *text, char labels[LABELS_SIZE]);
int placement_parse_node(const char *text, char node[NODE_NAME_SIZE]);

bool placement_selects(const char *selector, const char *node, const char *labels);

// The same, but a mere preference rules no node out.
static inline bool placement_allows(const struct placement *placement, const char *node,
                                    const char *labels)
{
    return placement->strategy == STRATEGY_PREFER ||
           placement_selects(placement->selector, node, labels);
}

static inline bool placement_may_leave(const struct placement *placement)
{
    return placement->strategy != STRATEGY_LOCAL && !placement->is_inbound;
}

// Whether a joined pool leaves it to its gateway to place each task, even on this node.
static inline bool placement_is_by_cluster(const struct placement *placement, const char *node,
                                           const char *labels)
{
    return placement->strategy == STRATEGY_HYBRID || placement->strategy == STRATEGY_SPREAD ||
           (*placement->selector && !placement_selects(placement->selector, node, labels));
}
