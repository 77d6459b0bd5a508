// The policy's picture of the pool. Only model.c changes what is held and what waits; the other
// files of this folder read it, and decide.
#pragma once

#include <stddef.h>

#include "base/list.h"
#include "policy/policy.h"

struct class
{
    int cap;
    int lease_count;
    struct amounts held;
    double share; // of its dominant resource
    struct list channels;
};

// All that the pending order goes by.
struct standing {
    int priority;
    bool starving;
    double share;
    int lease_count;
    int64_t since_ns;
};

struct channel {
    struct class *class;
    struct shape *shape;
    int priority;
    uint64_t demand;
    int lease_count;
    int64_t oldest_ns;
    int64_t served_ns; // when it last gave a lease back
    bool starving;

    struct standing standing; // as of when it entered the heap
    unsigned heap_place;      // from 1; 0 while it is not in its shape's heap
    struct list in_class;
    struct list in_waiting;
};

// Channels with the same needs. If the first of them does not fit then none does, so a decision
// costs as much as there are shapes, however many classes and tasks there are.
struct shape {
    struct amounts needs;
    unsigned channel_count;
    bool feasible;

    // Those with demand whose class may start another task, as a heap in pending order.
    unsigned heap_size;
    struct channel *heap[CHANNELS_MAX + 1];
};

struct lease {
    struct channel *channel;
    int64_t granted_ns;
    enum action asked; // the most that has been asked of it
    struct list in_policy;
};

struct policy {
    struct policy_settings settings;
    struct amounts totals;
    struct amounts free;

    struct list leases;  // oldest first
    struct list waiting; // channels with demand

    // The shapes whose heaps are not empty; kept nearly in order, from one decision to the next.
    unsigned pending_count;
    struct shape *pending[CHANNELS_MAX];

    struct class classes[CLASSES_MAX];
    struct channel channels[CHANNELS_MAX];
    struct lease lease_table[SEATS_MAX];
    unsigned shape_end;
    struct shape shapes[CHANNELS_MAX];
};

static inline struct channel *shape_first(const struct shape *shape)
{
    return shape->heap[1];
}

static inline bool class_is_at_cap(const struct class *class)
{
    return class->cap != POLICY_NO_CAP && class->lease_count >= class->cap;
}

struct standing channel_standing(const struct channel *channel);

// The share that the class would have with `held` less `returned`, which may be NULL.
double class_share(const struct policy *policy, const struct class *class,
                   const struct amounts *returned);

// order.c: negative if `a` goes before `b`.
int order_pending(const struct standing *a, const struct standing *b);

// heap.c
void heap_insert(struct shape *shape, struct channel *channel);
void heap_remove(struct shape *shape, struct channel *channel);
