// The pending channels, which have demand and are feasible, and searches among them.
//
// A lease changes its class's share, and so the rank of every channel in that class, but not their
// order among themselves. So each class has a tree of its own, which such a change leaves alone. A
// search cannot visit thousands of trees, so the small classes also keep the channels that may
// start in one common tree, and update them there. A search looks in that, and in the trees of the
// large classes, of which there cannot be many.
#pragma once

#include "policy/model.h"

enum trait {
    TRAIT_OWN = 1 << 0, // a channel has one of these three, which says what caps apply to it
    TRAIT_INBOUND = 1 << 1,
    TRAIT_GROUP = 1 << 2,
    TRAIT_NESTED = 1 << 3,
    TRAIT_STARVING = 1 << 4,
    TRAIT_NOT_PASSED_OVER = 1 << 5,
};

// Each follows a change to what it names. A shape is judged afresh.
void pending_update_channel(struct policy *policy, struct channel *channel);
void pending_update_class(struct policy *policy, struct class *class);
void pending_update_shape(struct policy *policy, struct shape *shape);

// The first channel that matches, of those that no cap stops; or NULL.
struct channel *pending_first(const struct policy *policy, const struct query *query);
struct channel *pending_first_in_class(const struct policy *policy, const struct class *class,
                                       const struct query *query);

// The first of the class, but for `except`, that a cap does stop; or NULL.
struct channel *pending_first_capped(const struct policy *policy, const struct channel *except);

// Searches pass a hidden shape by. Nothing may change until all have been shown again.
void pending_hide(struct policy *policy, struct shape *shape);
void pending_show_all(struct policy *policy);

// What the ledger lacks for every channel in the summary, and what it may lack for some.
resource_set summary_lacks(const struct summary *summary, const struct ledger *ledger);
resource_set summary_may_lack(const struct summary *summary, const struct ledger *ledger);

void pending_check_channel(const struct policy *policy, const struct channel *channel);
