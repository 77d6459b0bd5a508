// Where a task is to go: this puts what is known of the peers to the policy, and finds the route
// for its choice.
#pragma once

#include "gateway/outbound/routes.h"

// With no route, the task cannot go now.
struct destination {
    struct route *route;
    bool waits;       // it is to stand in line there
    bool is_refused;  // this queue is refused, but another's tasks might go
    bool is_hopeless; // the route is refused, and says why the task can run nowhere
};

// What a task will accept, besides a free slot: to stand in line on a full node, or to follow tasks
// of its own queue there.
enum { MAY_WAIT = 1, MAY_FOLLOW = 2 };

// Each opens a route if the node has none, and then has none to give yet.
struct destination destinations_choose(struct outbound_channel *outbound_channel, queue_id queue,
                                       int leeway);
struct destination destinations_at_home(struct outbound_channel *outbound_channel, queue_id queue,
                                        struct home home);

// The best node that has room for the actor, or NULL.
struct peer *destinations_choose_for_actor(struct outbound_channel *outbound_channel);

// One of the routes if every node that would do lacks something for the queue (0: for the actor);
// else NULL.
struct route *destinations_all_lacking(struct outbound_channel *outbound_channel, queue_id queue);

// Asks for the tasks back that wait in line on other nodes: all, or those that could start
// elsewhere.
void destinations_recall(struct outbound_channel *outbound_channel, bool all);

// Says, as a clause, what keeps the queue's tasks from each of the other nodes.
void destinations_explain(struct outbound_channel *outbound_channel, queue_id queue, char *text,
                          size_t size);
