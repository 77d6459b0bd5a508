// Where work goes between hosts. Each node decides for itself, from what its peers last told it and
// what it has sent them since. Like the rest of the policy, these are plain functions on plain
// data.
//
// A slot is room for one task to run. Short tasks are sent several to a slot, so that it does not
// stand empty during the trips.
#pragma once

#include "base/placement.h"
#include "base/resources.h"

// What one node knows of another.
struct view {
    struct amounts total;
    struct amounts others; // what others' work holds there or waits for, as last heard
    struct amounts sent;   // the needs of all our work there
    struct amounts slots;  // and of the slots that it is in
};

// `load` is the summed needs of the tasks that are ready and waiting there.
void view_hear(struct view *view, const struct amounts *total, const struct amounts *free,
               const struct amounts *load);

// Our work counts from the moment that it is chosen, and until the moment that it is answered.
void view_count(struct view *view, const struct amounts *needs, int tasks, int slots);

struct amounts view_room(const struct view *view);

// Adds the needs of `count` waiting tasks to a load. It stops short of overflow.
void spill_add_load(struct amounts *load, const struct amounts *needs, uint64_t count);

// Whether a node's room has changed by enough to tell the others before the next heartbeat.
bool spill_is_news(const struct amounts *total, const struct amounts *room_told,
                   const struct amounts *room);

// ---- When ---------------------------------------------------------------------------------------

// What the leases of one channel are doing here.
struct pace {
    int idle;
    double tasks_per_ns;
};

// Adds a holder that has been on its present task for `running_ns`, or is idle (NEVER_NS), and has
// lately finished `tasks_per_ns`. A task that has run for a while is expected to run for as long
// again.
void pace_add(struct pace *pace, int64_t running_ns, double tasks_per_ns);

// How many tasks will start here within the time of a trip, and so should stay.
uint64_t pace_keeps(const struct pace *pace, int64_t trip_ns);

// How many tasks to send to a slot, now that one has come back from a stay of `stay_ns`.
unsigned spill_depth(unsigned depth, unsigned away_count, int64_t stay_ns, int64_t trip_ns);

// Whether such tasks are short enough for a second to be sent, to start when the first ends.
bool spill_is_worth_following(int64_t stay_ns);

// How long to leave a node alone after its `refusals`-th refusal in a row.
int64_t spill_backoff_ns(unsigned refusals, int64_t heartbeat_ns);

// ---- Where --------------------------------------------------------------------------------------

// A node that the task's selector allows, and that has not refused it.
struct prospect {
    const struct view *view;
    void *node; // the caller's
    bool is_local;
    bool is_preferred;
    bool is_at_cap;
    bool has_open_slot;    // one of ours there has room for another task of this queue
    bool is_expected;      // it was chosen for this task before, and has since agreed
    bool may_wait;         // if the node is full, the task could wait in line there
    unsigned leader_count; // slots of ours there that the task could follow another into
    uint64_t turn;         // higher if it was chosen later

    // For spill_choose().
    double rank;
};

struct choice {
    void *node; // NULL if the task is to stay where it is
    bool waits; // the node is only feasible
};

// It reorders the prospects.
struct choice spill_choose(const struct amounts *needs, enum strategy strategy,
                           bool is_feasible_here, struct prospect *prospects, int count,
                           unsigned *seed);

// ---- Groups (bundles.c) -------------------------------------------------------------------------

struct site {
    struct amounts room;
    void *node;
    bool has_gpus;
    bool is_local;
    int bundle_count; // of this group
};

// Finds a site for each of the bundles, or returns false. It uses up the sites' room either way.
bool spill_place_bundles(enum strategy strategy, const struct amounts *const *bundles, int count,
                         struct site *sites, int site_count, struct site **homes);
