// A route is one queue's way to one node. Nothing is sent along it until the node has said that it
// can run the queue's tasks, so a node that cannot costs one question and no attempt.
//
//     CHECKING ── this host has the library ──▶ OPENING ── the node agrees ──▶ OPEN
//       ▲   └───────────────────────────────────────┴───────────────────────────┴──▶ REFUSED
//       └─────────────────────────────── after a backoff ───────────────────────────────┘
//
// Any may become CLOSING, and is then freed with the answer to its last task.
#pragma once

#include "gateway/core/map.h"
#include "gateway/outbound/terms.h"

// Why a node will not take a route, or one task.
struct objection {
    Refusal refusal;
    int command_errno;
    bool is_final; // a new node is unlikely to do better, so it is no use to wait for one
    char *reason;
};

enum route_state { ROUTE_REFUSED, ROUTE_CHECKING, ROUTE_OPENING, ROUTE_OPEN, ROUTE_CLOSING };

struct route {
    struct list in_channel;
    struct map_entry by_number;
    struct map_entry by_queue;
    const struct outbound_channel *channel;
    struct home home;
    queue_id queue; // 0 for the route that holds an actor, and carries no task
    struct outbound_terms terms;
    uint64_t number;
    int64_t used_ns;

    enum route_state state;
    union {
        struct host_check *check; // while it is CHECKING
        bool is_fresh;            // OPEN: it has yet to be given the task that it was opened for
    };

    unsigned task_count;
    unsigned slots;   // how many tasks' needs its tasks count for on the node
    unsigned depth;   // how many tasks share a slot, to run one after another
    int64_t stay_ns;  // of the last task; 0 if that was returned
    weir_task waiter; // the one that was sent to wait in line

    unsigned refusals; // in a row
    int64_t backoff_until_ns;
    bool fails_here;            // this host lacks something too
    struct objection objection; // the latest
    struct list rejections;     // of single tasks
};

#define FOR_EACH_ROUTE(name, channel) \
    FOR_EACH_SAFELY(struct route, name, routes_of(channel), in_channel)
const struct list *routes_of(const struct outbound_channel *channel);

// The one that serves the queue that now has this number, and is not closing; or NULL.
struct route *routes_find(const struct outbound_channel *channel, queue_id queue,
                          const struct peer *peer);

// Each takes a request to the scheduler, so a round opens only so many.
bool routes_may_open(void);

// Asks the node, anew if it has refused. `model` is the queue that describes it.
struct route *routes_open(const struct outbound_channel *channel, queue_id queue, queue_id model,
                          struct home home);
void routes_close(struct route *route);

// Closes those that are of no more use. `bundle` is the one that the channel's work is now in.
void routes_review(const struct outbound_channel *channel, uint64_t bundle);

// Sends no more along it for a while.
void routes_refuse(struct route *route, struct objection objection);

// Never sends this task along it again.
void routes_reject(struct route *route, weir_task id, struct objection objection);

// What keeps the task from going along the route, which may be NULL; or NULL.
const struct objection *routes_objection(const struct route *route, weir_task id);

void routes_add_task(struct route *route, weir_task id, bool waits);
void routes_note_result(struct route *route, const Result *result, int64_t turnaround_ns);
void routes_note_return(struct route *route);

// The route may be freed.
void routes_remove_task(struct route *route, weir_task id);

// Returns how many tasks the channel's routes have.
unsigned routes_check(const struct outbound_channel *channel);

// The route of this number that the peer has open, or has been asked to; or NULL.
struct route *routes_find_asked(const struct peer *peer, uint64_t number);

void routes_on_opened(const struct peer *peer, const RouteOpened *opened);

// None may have a task.
void routes_on_lost(const struct peer *peer);
