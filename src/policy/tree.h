// A search tree that finds, among thousands of channels, the first in pending order that passes a
// test such as "it fits", without looking at each.
//
// It is a treap, sorted by needs, so that a subtree holds channels whose needs are alike. Each node
// sums its subtree up: the least and the most that any channel in it needs, and which of them goes
// first. A search skips a subtree whose summary fails the test, or whose first comes too late. When
// a channel's rank changes it stays where it is, and only the summaries above it change.
#pragma once

#include "policy/ledger.h"
#include "policy/order.h"

// What the items of one shape have in common. It cannot change while any of them is in a tree.
struct tree_key {
    struct space *space;
    resource_set needed;
    struct amounts needs;
    bool is_hidden; // from searches; see tree_refresh_key()
};

// What a tree knows of a channel. One item can be in several trees, with a node for each.
struct tree_item {
    const struct tree_key *key;
    struct rank rank;
    unsigned traits; // bits, whose meaning is the caller's
};

struct summary {
    const struct tree_key *key; // NULL if they differ
    struct space *space;        // likewise
    unsigned traits;            // that any has
    resource_set needed;        // by any
    const struct amounts *least;
    const struct amounts *most;
};

struct tree_node {
    struct tree_item *item; // NULL while it is in no tree
    struct tree_node *parent;
    struct tree_node *children[2];
    struct tree_item *first;
    struct summary summary;
    struct amounts least, most; // the summary's, if the keys differ
};

struct tree {
    struct tree_node *root;
};

// Any field may be left out. A test must be exact for the summary of one item, and may be false for
// a larger one only if it is false for every item in that.
struct query {
    bool (*test)(const struct summary *summary, const void *context);
    const void *context;
    unsigned traits;                // it has all of these
    const struct rank *before;      // it goes before this
    const struct tree_item *except; // it is not this
};

// Puts the item in the tree, or takes it out, or takes note of its new rank and traits.
void tree_update(struct tree *tree, struct tree_node *node, struct tree_item *item, bool belongs);

// Takes note that the key has been hidden, or is no longer. Nothing else may change meanwhile.
void tree_refresh_key(struct tree *tree, const struct tree_key *key);

// The first item that matches the query and goes before `best`; else `best`, which may be NULL.
struct tree_item *tree_search(const struct tree *tree, const struct query *query,
                              struct tree_item *best);

// Checks the node against its neighbours.
void tree_check_node(const struct tree *tree, const struct tree_node *node);
