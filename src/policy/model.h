// The policy's picture of the pool. Only model.c changes what is held and what waits; the other
// files of this folder read it, and decide.
#pragma once

#include <limits.h>

#include "base/list.h"
#include "base/macros.h"
#include "policy/ledger.h"
#include "policy/policy.h"

// Where leases get their resources: the host, or a bundle.
struct space {
    bool is_open;
    struct ledger total;
    struct ledger free;

    // decide.c: what is free, less what is held for the work ahead, in the pass with this number.
    struct ledger available;
    uint64_t pass;
};

struct class
{
    int cap;        // INT_MAX if there is none
    int client_cap; // likewise
    double weight;
    int lease_count;   // bundles apart
    int inbound_count; // of those
    int away_count;
    int lending_count;
    struct amounts held;
    double share; // of its dominant resource, over its weight
    int64_t granted_ns;
    struct list channels;

    int planned; // preempt.c: a trial change to lease_count
};

// All that the pending order goes by.
struct standing {
    int priority;
    bool starving;
    double share;
    bool below_minimum;
    int lease_count;
    int64_t since_ns;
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

    struct demand demand;
    int lease_count;
    int64_t served_ns; // when it last gave a lease back
    bool passed_over;  // since its last grant, for smaller work that came after it
    bool starving;

    struct standing standing; // as of when it was last filed
    unsigned heap_place;      // from 1; 0 while it is not in its shape's heap
    struct list in_class;
    struct list in_waiting;

    // preempt.c: the leases that victims are making room for.
    unsigned claims;
    uint64_t claims_pass;
};

// Channels with the same needs in the same space. If the first of them does not fit then none does,
// so a decision costs as much as there are shapes, however many classes and tasks there are.
struct shape {
    struct amounts needs; // for a group, of its next bundles together
    struct space *space;
    const struct group *group;
    unsigned channel_count;
    bool feasible;

    // Those with demand whose class may start another task, as a heap in pending order.
    unsigned heap_size;
    struct channel *heap[CHANNELS_MAX + 1];
};

// All that the victim order goes by.
struct victim {
    struct lease *lease;
    int priority;
    bool is_surplus;
    int64_t gpus;
    double share;
    int64_t started_ns;
    unsigned bundle;
};

struct policy {
    struct policy_settings settings;
    struct space host;
    int64_t tick_ns;
    uint64_t pass;
    bool limits_hold; // these two steps of decide.c have had nothing to say since the last change
    bool is_filled;

    struct list leases;  // of workers; the one granted or asked for the longest ago is first
    struct list bundles; // reserved
    struct list waiting; // channels with demand

    // The shapes whose heaps are not empty; kept nearly in order, from one decision to the next.
    unsigned pending_count;
    struct shape *pending[CHANNELS_MAX];

    // preempt.c
    bool plan_is_due;
    struct list evictions;
    unsigned claimant_count;
    struct channel *claimants[CHANNELS_MAX];
    struct victim victims[POLICY_LEASES_MAX + GROUPS_MAX * BUNDLES_MAX];

    struct class classes[CLASSES_MAX];
    struct channel channels[CHANNELS_MAX];
    struct lease lease_table[POLICY_LEASES_MAX];
    unsigned shape_end;
    struct shape shapes[CHANNELS_MAX];
};

static inline struct channel *shape_first(const struct shape *shape)
{
    return shape->heap[1];
}

static inline void policy_unsettle(struct policy *policy)
{
    policy->limits_hold = policy->is_filled = false;
}

static inline bool channel_waits(const struct channel *channel)
{
    return channel->demand.count > 0 || channel->demand.hopeful;
}

static inline int class_own_count(const struct class *class)
{
    return class->lease_count - class->inbound_count + class->away_count;
}

// The lower of those that apply to it; INT_MAX if none does.
static inline int channel_cap(const struct channel *channel)
{
    const struct class *class = channel->class;
    return channel->group        ? INT_MAX
           : channel->is_inbound ? class->cap
                                 : MIN(class->cap, class->client_cap);
}

// Whether `more` leases beyond those that the class has would leave no room for one of this
// channel.
static inline bool channel_is_at_cap(const struct channel *channel, int more)
{
    const struct class *class = channel->class;
    return !channel->group &&
           (class->lease_count + more >= class->cap ||
            (!channel->is_inbound && class_own_count(class) + more >= class->client_cap));
}

static inline struct space *lease_space(const struct lease *lease)
{
    return lease->channel->shape->space;
}

// ---- rules.c ----

// The largest fraction of any of the host's resources.
double dominant_share(const struct policy *policy, const struct amounts *amounts);

// What the ledger lacks for the shape. `devices` may be NULL; see policy_place().
resource_set shape_lacks(const struct shape *shape, const struct ledger *ledger, uint64_t preferred,
                         uint64_t *devices);

// Takes what the shape needs from a ledger that does not lack it.
void shape_take(const struct shape *shape, struct ledger *ledger);

// How many bundles a group's next grant is for.
unsigned group_step(const struct group *group);

// When the channel may go past its class's soft cap; 0 if it is not at it.
int64_t soft_cap_until_ns(const struct policy *policy, const struct channel *channel);

// ---- order.c: each is negative if `a` goes before `b` ----

int order_pending(const struct standing *a, const struct standing *b);
void order_victims(struct victim *victims, size_t count, enum victim_order mode);

// ---- heap.c ----

void heap_insert(struct shape *shape, struct channel *channel);
void heap_remove(struct shape *shape, struct channel *channel);

// ---- preempt.c ----

void preempt_resume(struct policy *policy, int64_t now_ns);
struct decision preempt_next(struct policy *policy, int64_t now_ns);
