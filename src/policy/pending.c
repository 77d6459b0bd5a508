#include "policy/pending.h"

#include "base/invariant.h"
#include "policy/rules.h"
#include "policy/shapes.h"

// A class becomes large with this many pending channels, and small again with half as many.
enum { LARGE_CLASS_SIZE = 32 };

static bool is_large(const struct class *class)
{
    return class->in_large_classes.next;
}

static bool is_pending(const struct channel *channel)
{
    return channel->in_pending.next;
}

// ---- Keeping the trees --------------------------------------------------------------------------

// A channel that has had its turn has been waiting only since then, however old its tasks are.
static struct tree_item item_of(const struct policy *policy, const struct channel *channel)
{
    const struct group *group = channel->group;
    unsigned kind = channel->is_inbound ? TRAIT_INBOUND : TRAIT_OWN;
    return (struct tree_item){
        .key = &channel->shape->key,
        .rank.priority = channel->priority,
        .rank.starving = channel->starving,
        .rank.share = &channel->class->share,
        .rank.below_minimum = group && group->reserved < group->min,
        .rank.lease_count = channel->lease_count,
        .rank.since_ns = MAX(channel->demand.oldest_ns, channel->served_ns),
        .rank.channel = channel - policy->channels,
        .traits = (group ? TRAIT_GROUP : kind) | (channel->nested ? TRAIT_NESTED : 0) |
                  (channel->starving ? TRAIT_STARVING : 0) |
                  (channel->passed_over ? 0 : TRAIT_NOT_PASSED_OVER),
    };
}

static bool belongs_in_common_tree(const struct policy *policy, const struct channel *channel)
{
    return is_pending(channel) && !is_large(channel->class) && channel_may_start(policy, channel);
}

static void update_in_common_tree(struct policy *policy, struct channel *channel)
{
    tree_update(&policy->common_tree, &channel->in_common_tree, &channel->item,
                belongs_in_common_tree(policy, channel));
}

static void update_all_in_common_tree(struct policy *policy, const struct class *class)
{
    FOR_EACH(struct channel, channel, &class->pending, in_pending)
        update_in_common_tree(policy, channel);
}

static void update_size(struct policy *policy, struct class *class)
{
    if (!is_large(class) && class->pending_count >= LARGE_CLASS_SIZE)
        list_append(&policy->large_classes, &class->in_large_classes);
    else if (is_large(class) && class->pending_count <= LARGE_CLASS_SIZE / 2)
        list_remove(&class->in_large_classes);
    else
        return;
    update_all_in_common_tree(policy, class);
}

static void set_pending(struct policy *policy, struct channel *channel, bool pending)
{
    struct class *class = channel->class;
    class->pending_count += pending - is_pending(channel);
    if (!pending)
        list_remove(&channel->in_pending);
    else if (!is_pending(channel))
        list_append(&class->pending, &channel->in_pending);

    tree_update(&class->tree, &channel->in_class_tree, &channel->item, pending);
    update_in_common_tree(policy, channel);
    update_size(policy, class);
    policy_mark_class_changed(policy, class);
}

void pending_update_channel(struct policy *policy, struct channel *channel)
{
    channel->item = item_of(policy, channel);
    set_pending(policy, channel, channel_waits(channel) && channel->shape->feasible);
}

void pending_update_class(struct policy *policy, struct class *class)
{
    class->share = dominant_share(policy, &class->held) / class->weight;
    if (!is_large(class))
        update_all_in_common_tree(policy, class);
    policy_mark_class_changed(policy, class);
}

void pending_update_shape(struct policy *policy, struct shape *shape)
{
    FOR_EACH(struct channel, channel, &shape->channels, in_shape)
        set_pending(policy, channel, false);
    shape_judge(shape);
    FOR_EACH(struct channel, channel, &shape->channels, in_shape)
        pending_update_channel(policy, channel);
}

static void set_hidden(struct policy *policy, struct shape *shape, bool is_hidden)
{
    shape->key.is_hidden = is_hidden;
    tree_refresh_key(&policy->common_tree, &shape->key);
    FOR_EACH(struct class, class, &policy->large_classes, in_large_classes)
        tree_refresh_key(&class->tree, &shape->key);
}

void pending_hide(struct policy *policy, struct shape *shape)
{
    list_append(&policy->hidden_shapes, &shape->in_hidden);
    set_hidden(policy, shape, true);
}

void pending_show_all(struct policy *policy)
{
    FOR_EACH_SAFELY(struct shape, shape, &policy->hidden_shapes, in_hidden) {
        list_remove(&shape->in_hidden);
        set_hidden(policy, shape, false);
    }
}

// ---- Searching them -----------------------------------------------------------------------------

// Narrows a query of a class's tree to the channels that a cap stops, or to those that none does.
struct cap_filter {
    const struct policy *policy;
    const struct class *class;
    bool is_capped;
    const struct query *query;
};

static bool cap_filter_passes(const struct cap_filter *filter, bool is_inbound, int64_t cpu)
{
    const struct policy *policy = filter->policy;
    return filter->is_capped ==
           (class_is_at_cap(filter->class, is_inbound, 0) ||
            class_soft_cap_until_ns(policy, filter->class, is_inbound, cpu) > policy->tick_ns);
}

// Of the needs above 0, the soft cap stops all that are over some amount, or all that are under
// one. So it is enough to try the ends of the range.
static bool cap_filter_passes_some(const struct cap_filter *filter, bool is_inbound,
                                   const struct summary *summary)
{
    int64_t least = summary->least->of[RESOURCE_CPU];
    int64_t most = summary->most->of[RESOURCE_CPU];
    return (summary->traits & (is_inbound ? TRAIT_INBOUND : TRAIT_OWN)) &&
           (cap_filter_passes(filter, is_inbound, most) ||
            (least < most && cap_filter_passes(filter, is_inbound, least)) ||
            (least == 0 && most > 0 && cap_filter_passes(filter, is_inbound, 1)));
}

static bool test_with_cap_filter(const struct summary *summary, const void *context)
{
    const struct cap_filter *filter = context;
    const struct query *query = filter->query;
    bool passes = (!filter->is_capped && (summary->traits & TRAIT_GROUP)) ||
                  cap_filter_passes_some(filter, false, summary) ||
                  cap_filter_passes_some(filter, true, summary);
    return passes && (!query->test || query->test(summary, query->context));
}

static struct tree_item *search_class(struct cap_filter filter, struct tree_item *best)
{
    struct query query = *filter.query;
    query.test = test_with_cap_filter;
    query.context = &filter;
    return tree_search(&filter.class->tree, &query, best);
}

static struct channel *channel_of(struct tree_item *item)
{
    return item ? LIST_OWNER(item, struct channel, item) : NULL;
}

struct channel *pending_first(const struct policy *policy, const struct query *query)
{
    struct tree_item *best = tree_search(&policy->common_tree, query, NULL);
    FOR_EACH(const struct class, class, &policy->large_classes, in_large_classes)
        best = search_class((struct cap_filter){policy, class, false, query}, best);
    return channel_of(best);
}

struct channel *pending_first_in_class(const struct policy *policy, const struct class *class,
                                       const struct query *query)
{
    return channel_of(search_class((struct cap_filter){policy, class, false, query}, NULL));
}

struct channel *pending_first_capped(const struct policy *policy, const struct channel *except)
{
    if (except->class->pending_count == is_pending(except))
        return NULL;

    struct query query = {.except = &except->item};
    return channel_of(search_class((struct cap_filter){policy, except->class, true, &query}, NULL));
}

// A group's bundles are put on GPUs one by one, so their sum does not say whether they fit.
resource_set summary_lacks(const struct summary *summary, const struct ledger *ledger)
{
    if (summary->key)
        return shape_lacks(LIST_OWNER(summary->key, struct shape, key), ledger, 0, NULL);
    if (summary->traits & TRAIT_GROUP)
        return ledger_lacks_amounts(ledger, summary->least, summary->needed);
    return ledger_lacks(ledger, summary->least, summary->needed, 0, &(uint64_t){0});
}

resource_set summary_may_lack(const struct summary *summary, const struct ledger *ledger)
{
    if (summary->key)
        return summary_lacks(summary, ledger);

    resource_set unsure = summary->traits & TRAIT_GROUP ? resource_bit(RESOURCE_GPU) : 0;
    return ledger_lacks(ledger, summary->most, summary->needed, 0, &(uint64_t){0}) |
           (summary->needed & unsure);
}

void pending_check_channel(const struct policy *policy, const struct channel *channel)
{
    const struct class *class = channel->class;
    struct tree_item fresh = item_of(policy, channel);
    INVARIANT(channel->item.key == fresh.key && channel->item.traits == fresh.traits);
    INVARIANT(order_pending(&channel->item.rank, &fresh.rank) == 0);

    INVARIANT(is_pending(channel) == (channel_waits(channel) && channel->shape->feasible));
    INVARIANT(is_pending(channel) == (channel->in_class_tree.item != NULL));
    INVARIANT(belongs_in_common_tree(policy, channel) == (channel->in_common_tree.item != NULL));
    INVARIANT(is_large(class) ? class->pending_count > LARGE_CLASS_SIZE / 2
                              : class->pending_count < LARGE_CLASS_SIZE);

    if (channel->in_class_tree.item)
        tree_check_node(&class->tree, &channel->in_class_tree);
    if (channel->in_common_tree.item)
        tree_check_node(&policy->common_tree, &channel->in_common_tree);
}
