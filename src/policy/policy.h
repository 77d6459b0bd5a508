// Who runs next. The scheduler tells the policy what there is and what has happened, and asks it
// what to do. The policy makes no system call, reads no clock and sees no shared memory, so a test
// can drive it through hours in a moment. It keeps nothing that the scheduler cannot tell it again.
//
// It deals in leases, not tasks. A channel is a line of like tasks, and its demand is how many more
// leases it could use now. A group is a channel too, whose leases are its bundles. Classes,
// channels and leases go by the scheduler's numbers.
#pragma once

#include "base/resources.h"

enum { POLICY_NO_CAP = -1, POLICY_LEASES_MAX = 16384 };

#define VICTIM_ORDER_MAP(X)                                 \
    X(EVICT_LARGER_FIRST, "evict-larger-first")             \
    X(EVICT_SMALLER_FIRST, "evict-smaller-first")           \
    X(EVICT_LARGER_SHARE_FIRST, "evict-larger-share-first") \
    X(EVICT_SMALLER_SHARE_FIRST, "evict-smaller-share-first")

enum victim_order {
#define VICTIM_ORDER_NAME(name, text) name,
    VICTIM_ORDER_MAP(VICTIM_ORDER_NAME)
};

struct policy_settings {
    int64_t quantum_ns;          // how long a lease is safe from a rival of its own priority
    int64_t starvation_limit_ns; // how long work waits before freed resources are held for it
    int64_t cap_backoff_ns;      // how long a class waits to go past its soft cap by one
    int64_t cap_backoff_max_ns;
    int64_t min_runtime_ns; // how long a task is safe from preemption
    enum victim_order victim_order;
};

struct policy;

// NULL if there is no memory.
struct policy *policy_create(const struct policy_settings *settings, const struct amounts *totals);
void policy_destroy(struct policy *policy);

// Aborts if the policy's own records disagree. It takes time linear in what is open.
void policy_check(const struct policy *policy);

// ---- What there is ------------------------------------------------------------------------------

// The number of GPUs cannot change.
void policy_set_totals(struct policy *policy, const struct amounts *totals);

void policy_set_class(struct policy *policy, unsigned class, int cap, double weight);

// That cap is the operator's, and protects the node. This one is the clients', and protects
// whatever their tasks use: it leaves inbound tasks out, and counts the tasks that are `away` on
// other nodes.
void policy_set_client_cap(struct policy *policy, unsigned class, int cap, int away);

// How many more tasks may be away.
int policy_client_room(const struct policy *policy, unsigned class);

struct channel_terms {
    unsigned class;
    int priority;
    bool preemptible;
    bool nested;     // its tasks were submitted by tasks, which may be waiting for them
    bool is_actor;   // it takes one lease, and keeps it
    bool is_inbound; // its tasks are another node's
    unsigned group;  // if not 0, the channel of the group in one of whose bundles it runs
    unsigned bundle;
    struct amounts needs;
};

void policy_open_channel(struct policy *policy, unsigned channel,
                         const struct channel_terms *terms);

// The first `min` bundles are reserved together, and then the rest one by one, in order. They are
// lost in the opposite order. False if there is no memory.
bool policy_open_group(struct policy *policy, unsigned channel, const struct channel_terms *terms,
                       const struct amounts *bundles, unsigned count, unsigned min);

// It must hold no lease, and no channel may be in its bundles.
void policy_close_channel(struct policy *policy, unsigned channel);

// ---- What has happened --------------------------------------------------------------------------

struct demand {
    uint64_t count;
    bool hopeful;      // nothing waits now, but one more lease would probably be used
    int64_t oldest_ns; // when the task at the front was submitted
};

void policy_set_demand(struct policy *policy, unsigned channel, struct demand demand);

// `devices` has a bit for each GPU that the lease has, or has a part of.
void policy_lease_began(struct policy *policy, unsigned lease, unsigned channel, uint64_t devices,
                        int64_t now_ns);
void policy_lease_ended(struct policy *policy, unsigned lease, int64_t now_ns);

// A task that is blocked lends its CPU. It takes it back at once, even if that overdraws the total.
void policy_lease_lends(struct policy *policy, unsigned lease, bool lends);

// What preemption goes by: when the lease's present task began, or NEVER_NS if it has none; and
// whether it is on its way out, for whatever reason.
void policy_lease_runs(struct policy *policy, unsigned lease, int64_t started_ns, bool ending);

void policy_bundle_reserved(struct policy *policy, unsigned channel, uint64_t devices,
                            int64_t now_ns);
void policy_group_shrinks(struct policy *policy, unsigned channel, unsigned kept);
void policy_bundle_freed(struct policy *policy, unsigned channel, int64_t now_ns); // the last one

// Time has passed: some work may have waited long enough, and some may have run long enough.
void policy_tick(struct policy *policy, int64_t now_ns);

// ---- What to do ---------------------------------------------------------------------------------

enum action {
    ACTION_NONE,
    ACTION_GRANT,   // a lease to `channel`, or to a group its next bundles
    ACTION_CONTEST, // take `lease` back as soon as it is idle
    ACTION_RECALL,  // take `lease` back after its present task
    ACTION_HALT,    // let `lease` start no task
    ACTION_EVICT,   // end the present task of `lease`
    ACTION_SHRINK,  // take all but `kept` bundles from the group `channel`
};

struct decision {
    enum action action;
    unsigned channel;
    unsigned lease;
    unsigned kept;
};

// The next thing to do. The caller reports what came of it and asks again, until ACTION_NONE. A
// grant is proposed until it has been made or the demand has gone; anything else is said once.
struct decision policy_next(struct policy *policy, int64_t now_ns);

// Chooses the GPUs for a grant: `preferred`, if they will do. Fills in one set of devices, or one
// for each of a group's next bundles, and returns how many; 0 if the grant does not fit.
unsigned policy_place(const struct policy *policy, unsigned channel, uint64_t preferred,
                      uint64_t *devices);

// ---- Questions ----------------------------------------------------------------------------------

enum obstacle_kind {
    OBSTACLE_NONE,
    OBSTACLE_INFEASIBLE, // it needs `need` of `resource`, and there is only `total`
    OBSTACLE_ELSEWHERE,  // it is the gateway's to place; the policy itself never says so
    OBSTACLE_PAUSED,     // the pool is; nor does it say this
    OBSTACLE_BUNDLE,     // its bundle is not reserved
    OBSTACLE_CAP,        // `count` run, and the cap is `cap`
    OBSTACLE_SOFT_CAP,   // the same, and one more may start at `until_ns`
    OBSTACLE_SHORTAGE,   // it needs `need` of `resource`, and `free` of `total` is free
    OBSTACLE_HELD,       // what it needs is free, but held for work that goes before it
};

struct obstacle {
    enum obstacle_kind kind;
    int resource;
    int64_t need, free, total;
    int count, cap;
    int64_t until_ns;
};

// Why the channel is not getting another lease.
struct obstacle policy_explain(const struct policy *policy, unsigned channel);

// Whether some preemptible lease has a lower priority; and whether some such lease has yet to run
// for long enough to be taken. One that has ended counts until the next tick.
bool policy_could_preempt(const struct policy *policy, unsigned channel);
bool policy_awaits_victims(const struct policy *policy, unsigned channel);

// The task of `lease` is blocked until the task of another lease finishes, or until a task in a
// channel does. A lease with several waits needs any one of them to end.
struct wait {
    unsigned lease;
    bool for_lease;
    unsigned target;
};

// Returns the index of a wait that can never end, and says what is in its way; or -1.
int policy_find_deadlock(struct policy *policy, const struct wait *waits, int count,
                         struct obstacle *cause);

struct memory_user {
    uint64_t size;
    uint64_t asked_size; // 0 if it named no memory
    bool retriable;
    int64_t started_ns;
};

// Returns the index of the task to end when `limit_size` bytes are nearly used up; or -1.
int policy_choose_for_memory(const struct memory_user *users, int count, uint64_t limit_size);
