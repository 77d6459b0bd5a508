// Where a task is to go: this puts what is known of the peers to the policy, and finds the route
// for its choice.
#pragma once

#include "gateway/outbound/routes.h"

struct destination {
    enum {
        GOES_NOW,
        GOES_TO_WAIT,     // in line, on a node that is full
        GOES_NOWHERE,     // ever, for the reason that the route has against it
        STAYS_WITH_ALL,   // for now: there is no room, or a route is about to open
        STAYS_WITH_QUEUE, // but another queue's tasks might go
        STAYS_ALONE,      // and the next of its own queue might
    } verdict;
    struct route *route; // unless it stays
};

// What a task will accept, besides a free slot: to stand in line on a full node, or to follow tasks
// of its own queue there.
enum { MAY_WAIT = 1, MAY_FOLLOW = 2 };

struct candidate {
    const struct outbound_channel *channel;
    queue_id queue; // with `id`, 0 for the channel's actor itself
    weir_task id;
};

// Each opens a route if the node has none, and the task then stays for the moment. `last` is the
// node that the channel's last task went to, or NULL.
struct destination destinations_choose(struct candidate task, int leeway, const struct peer *last);
struct destination destinations_at_home(struct candidate task, struct home home);

// The best node that has room for it now, or NULL.
const struct peer *destinations_with_room(struct candidate task);

// One of the routes if it cannot stay, and every node that would do lacks something for it; or
// NULL.
struct route *destinations_all_lacking(struct candidate task);

// Says, as a clause, what keeps it from each of the other nodes.
void destinations_explain(struct candidate task, char *text, size_t size);
