// The policy's picture of the pool. It is data only; each field says who writes it.
//
//   channels.c   what there is, its demand, and the time
//   leases.c     what is held
//   shapes.c     which channels have the same needs
//   pending.c    what waits, in trees (tree.c) that can be searched in pending order
//
// decide.c, fill.c, preempt.c and explain.c read it, and decide.
#pragma once

#include <limits.h>

#include "base/list.h"
#include "base/macros.h"
#include "policy/ledger.h"
#include "policy/order.h"
#include "policy/policy.h"
#include "policy/tree.h"

// Where leases get their resources: the host, or a bundle.
struct space {
    bool is_open;
    struct ledger total;
    struct list shapes;

    // leases.c
    struct ledger free;
    struct ledger attainable; // the total, less what actors, groups and blocked tasks have
    resource_set contestable; // held by some lease that could be asked for, and has not been
    int contestable_counts[RESOURCES_MAX];

    // fill.c: what is free, less what is held for the work ahead, in the pass with this number.
    struct ledger available;
    uint64_t pass;
};

struct class
{
    int cap;        // INT_MAX if there is none
    int client_cap; // likewise
    int away_count;
    double weight;
    struct list channels;

    // leases.c
    int lease_count;   // bundles apart
    int inbound_count; // of those
    int lending_count;
    struct amounts held;
    int64_t granted_ns;

    // pending.c
    double share;        // of its dominant resource, over its weight
    struct list pending; // its feasible channels with demand, whether or not a cap stops them
    unsigned pending_count;
    struct tree tree; // the same
    struct list in_large_classes;

    int planned; // preempt.c: a trial change to lease_count
};

struct lease {
    struct channel *channel;
    struct amounts held; // less the CPU, while it lends that
    resource_set held_set;
    uint64_t devices;
    int64_t granted_ns;
    int64_t started_ns;
    bool lends;
    enum action asked; // the most that has been asked of it; ACTION_EVICT if it is on its way out
    struct list in_policy;

    struct list in_evictions; // preempt.c: chosen, and not yet announced
    bool marked;              // preempt.c and explain.c
};

struct bundle {
    struct lease lease; // from the host
    struct amounts needs;
    struct space space;
};

struct group {
    unsigned count;
    unsigned min;
    unsigned reserved;
    unsigned kept;        // the bundles from here up to `reserved` are being emptied
    struct amounts needs; // of all of them
    struct bundle bundles[];
};

struct channel {
    struct class *class;
    struct shape *shape;
    struct group *group;                // if it is one
    const struct channel *parent_group; // the group, if it is in a bundle
    int priority;
    bool preemptible;
    bool nested;
    bool is_actor;
    bool is_inbound;
    struct list in_class;
    struct list in_shape;

    struct demand demand;
    struct list in_waiting;
    int lease_count;
    int64_t served_ns; // when it last gave a lease back
    bool passed_over;  // since its last grant, for smaller work that came after it
    bool starving;

    // pending.c
    struct tree_item item;
    struct list in_pending;
    struct tree_node in_class_tree;
    struct tree_node in_common_tree;

    unsigned claims; // preempt.c: the leases that victims are making room for
};

// Channels with the same needs in the same space. If the first of them does not fit then none does.
struct shape {
    struct tree_key key; // for a group, the needs are those of its next bundles together
    const struct group *group;
    bool feasible;
    struct list channels;
    struct list in_space;
    struct shape *next; // in its hash chain, or among the unused

    struct list in_hidden; // pending.c
};

struct policy {
    struct policy_settings settings;
    struct space host;
    int64_t tick_ns;
    bool limits_hold; // these two steps of decide.c have had nothing to say since the last change
    bool is_filled;
    struct list waiting;      // channels with demand
    resource_set ever_needed; // by any channel or bundle

    // leases.c
    struct list leases;  // of workers; the one granted or asked for the longest ago is first
    struct list bundles; // reserved
    int lending_count;
    int lowest_victim_priority; // of preemptible leases, since the last tick
    int lowest_young_priority;  // of those that are under min_runtime

    // pending.c
    struct tree common_tree;
    struct list large_classes;
    struct list hidden_shapes;

    uint64_t pass; // fill.c

    // preempt.c
    bool plan_is_due;
    struct list evictions;
    unsigned claimant_count;
    struct channel *claimants[CHANNELS_MAX];
    struct victim victims[POLICY_LEASES_MAX + GROUPS_MAX * BUNDLES_MAX];

    // shapes.c
    unsigned shape_end;
    struct shape *unused_shapes;
    struct shape *shape_chains[CHANNELS_MAX];
    struct shape shapes[CHANNELS_MAX];

    struct class classes[CLASSES_MAX];
    struct channel channels[CHANNELS_MAX];
    struct lease lease_table[POLICY_LEASES_MAX];
};

static inline void policy_mark_changed(struct policy *policy)
{
    policy->limits_hold = policy->is_filled = false;
}

static inline bool channel_waits(const struct channel *channel)
{
    return channel->demand.count > 0 || channel->demand.hopeful;
}

static inline const struct amounts *channel_needs(const struct channel *channel)
{
    return &channel->shape->key.needs;
}

static inline struct space *channel_space(const struct channel *channel)
{
    return channel->shape->key.space;
}

static inline struct space *lease_space(const struct lease *lease)
{
    return channel_space(lease->channel);
}
