#include "policy/tree.h"

#include "base/invariant.h"
#include "base/macros.h"

static int compare_keys(const struct tree_key *a, const struct tree_key *b)
{
    if (a == b)
        return 0;
    if (a->space != b->space)
        return COMPARE_NUMBERS((uintptr_t)a->space, (uintptr_t)b->space);
    if (a->needed != b->needed)
        return COMPARE_NUMBERS(a->needed, b->needed);

    FOR_EACH_RESOURCE(resource, a->needed)
        if (a->needs.of[resource] != b->needs.of[resource])
            return COMPARE_NUMBERS(a->needs.of[resource], b->needs.of[resource]);
    return COMPARE_NUMBERS(a, b);
}

// Under which child of `node` the item belongs.
static int side_for(const struct tree_node *node, const struct tree_item *item)
{
    int order = compare_keys(item->key, node->item->key);
    return order ? order > 0 : item->rank.channel > node->item->rank.channel;
}

// A parent's is at least its children's. Being as good as random, it keeps the tree shallow.
static uint32_t weight_of(const struct tree_node *node)
{
    return node->item->rank.channel * 2654435769U; // 2^32 over the golden ratio
}

// ---- Summaries ----------------------------------------------------------------------------------

static struct summary summary_of(const struct tree_item *item)
{
    const struct tree_key *key = item->key;
    return (struct summary){key, key->space, item->traits, key->needed, &key->needs, &key->needs};
}

static struct tree_item *unless_hidden(struct tree_item *item)
{
    return item && !item->key->is_hidden ? item : NULL;
}

static struct tree_item *first_under(const struct tree_node *node)
{
    return node ? unless_hidden(node->first) : NULL;
}

// NULL comes last.
static bool precedes(const struct tree_item *a, const struct tree_item *b)
{
    return a && (!b || order_pending(&a->rank, &b->rank) < 0);
}

static void summarize_ranks(struct tree_node *node)
{
    node->first = unless_hidden(node->item);
    node->summary.traits = node->item->traits;

    for (int side = 0; side < 2; side++) {
        const struct tree_node *child = node->children[side];
        if (precedes(first_under(child), node->first))
            node->first = child->first;
        if (child)
            node->summary.traits |= child->summary.traits;
    }
}

static void widen(struct tree_node *node, const struct summary *child)
{
    struct summary *summary = &node->summary;
    if (summary->key && summary->key == child->key)
        return;

    if (summary->key) {
        node->least = node->most = summary->key->needs;
        summary->least = &node->least;
        summary->most = &node->most;
        summary->key = NULL;
    }

    summary->space = summary->space == child->space ? child->space : NULL;
    summary->needed |= child->needed;
    FOR_EACH_RESOURCE(resource, summary->needed) {
        node->least.of[resource] = MIN(node->least.of[resource], child->least->of[resource]);
        node->most.of[resource] = MAX(node->most.of[resource], child->most->of[resource]);
    }
}

static void summarize(struct tree_node *node)
{
    node->summary = summary_of(node->item);
    for (int side = 0; side < 2; side++)
        if (node->children[side])
            widen(node, &node->children[side]->summary);
    summarize_ranks(node);
}

// ---- Changes ------------------------------------------------------------------------------------

static void replace(struct tree *tree, const struct tree_node *old, struct tree_node *node)
{
    struct tree_node *parent = old->parent;
    *(parent ? &parent->children[parent->children[1] == old] : &tree->root) = node;
    if (node)
        node->parent = parent;
}

// Makes the node its parent's parent. It leaves both summaries stale.
static void rotate_up(struct tree *tree, struct tree_node *node)
{
    struct tree_node *parent = node->parent;
    int side = parent->children[1] == node;
    struct tree_node *inner = node->children[!side];

    replace(tree, parent, node);
    node->children[!side] = parent;
    parent->parent = node;
    parent->children[side] = inner;
    if (inner)
        inner->parent = parent;
}

static void insert(struct tree *tree, struct tree_node *node, struct tree_item *item)
{
    struct tree_node **link = &tree->root;
    node->item = item;
    node->parent = node->children[0] = node->children[1] = NULL;
    for (; *link; link = &(*link)->children[side_for(*link, item)])
        node->parent = *link;
    *link = node;

    while (node->parent && weight_of(node) > weight_of(node->parent)) {
        struct tree_node *parent = node->parent;
        rotate_up(tree, node);
        summarize(parent);
    }

    for (; node; node = node->parent)
        summarize(node);
}

static void take_out(struct tree *tree, struct tree_node *node)
{
    struct tree_node **children = node->children;
    while (children[0] && children[1])
        rotate_up(tree, children[weight_of(children[1]) > weight_of(children[0])]);

    replace(tree, node, children[0] ?: children[1]);
    node->item = NULL;
    for (struct tree_node *above = node->parent; above; above = above->parent)
        summarize(above);
}

void tree_update(struct tree *tree, struct tree_node *node, struct tree_item *item, bool belongs)
{
    if (belongs && !node->item)
        insert(tree, node, item);
    else if (!belongs && node->item)
        take_out(tree, node);
    else if (belongs)
        for (; node; node = node->parent)
            summarize_ranks(node);
}

// A subtree with one key is hidden or shown whole, by first_under(), so this follows two paths.
// NOLINTNEXTLINE(misc-no-recursion): as deep as the tree
static void refresh_key(struct tree_node *node, const struct tree_key *key)
{
    if (!node || node->summary.key)
        return;

    int order = compare_keys(key, node->item->key);
    if (order <= 0)
        refresh_key(node->children[0], key);
    if (order >= 0)
        refresh_key(node->children[1], key);
    summarize_ranks(node);
}

void tree_refresh_key(struct tree *tree, const struct tree_key *key)
{
    refresh_key(tree->root, key);
}

// ---- Searching ----------------------------------------------------------------------------------

static bool is_early_enough(const struct tree_item *item, const struct query *query,
                            const struct tree_item *best)
{
    return precedes(item, best) &&
           (!query->before || order_pending(&item->rank, query->before) < 0);
}

static bool may_match(const struct summary *summary, const struct query *query)
{
    return (summary->traits & query->traits) == query->traits &&
           (!query->test || query->test(summary, query->context));
}

static bool matches(const struct tree_item *item, const struct query *query)
{
    struct summary summary = summary_of(item);
    return item != query->except && may_match(&summary, query);
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the tree
static struct tree_item *search(const struct tree_node *node, const struct query *query,
                                struct tree_item *best)
{
    if (!node || !is_early_enough(first_under(node), query, best) ||
        !may_match(&node->summary, query))
        return best;

    bool is_leaf = !node->children[0] && !node->children[1];
    if (is_leaf)
        return node->item == query->except ? best : node->item;
    if (matches(node->first, query))
        return node->first;

    if (node->item != node->first && is_early_enough(unless_hidden(node->item), query, best) &&
        matches(node->item, query))
        best = node->item;

    int near = precedes(first_under(node->children[1]), first_under(node->children[0]));
    return search(node->children[!near], query, search(node->children[near], query, best));
}

struct tree_item *tree_search(const struct tree *tree, const struct query *query,
                              struct tree_item *best)
{
    return tree->root ? search(tree->root, query, best) : best;
}

void tree_check_node(const struct tree *tree, const struct tree_node *node)
{
    const struct tree_node *parent = node->parent;
    INVARIANT(node == (parent ? parent->children[side_for(parent, node->item)] : tree->root));
    INVARIANT(!parent || (parent->item && weight_of(parent) >= weight_of(node)));
    INVARIANT(!node->item->key->is_hidden);

    struct tree_node fresh;
    fresh.item = node->item;
    for (int side = 0; side < 2; side++) {
        fresh.children[side] = node->children[side];
        INVARIANT(!node->children[side] || node->children[side]->item);
    }

    summarize(&fresh);
    const struct summary *kept = &node->summary;
    INVARIANT(node->first == fresh.first && kept->traits == fresh.summary.traits);
    INVARIANT(kept->key == fresh.summary.key && kept->space == fresh.summary.space);
    INVARIANT(kept->needed == fresh.summary.needed);
    FOR_EACH_RESOURCE(resource, kept->needed)
        INVARIANT(kept->least->of[resource] == fresh.summary.least->of[resource] &&
                  kept->most->of[resource] == fresh.summary.most->of[resource]);
}
