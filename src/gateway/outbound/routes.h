// A route is one queue's way to one node. Nothing is sent along it until the node has said that it
// can run the queue's tasks, so a node that cannot costs one question and no attempt.
#pragma once

#include "gateway/dispatch/messages.h"
#include "gateway/outbound/channels.h"

enum route_state { ROUTE_OPENING, ROUTE_OPEN, ROUTE_REFUSED, ROUTE_CLOSING };

struct route {
    struct list in_outbound_channel;
    struct list in_peer;
    struct outbound_channel *outbound_channel;
    struct peer *peer;
    uint64_t number;
    enum route_state state;
    int64_t used_ns;

    queue_id queue; // 0 for an actor's hold
    uint64_t queue_serial;
    struct queue_terms terms;
    Terms__Streams streams;
    uint64_t inbound_bundle;

    unsigned outbound_task_count;
    unsigned slots;               // how many tasks' needs its outbound tasks count for on the node
    unsigned depth;               // how many outbound tasks share a slot, to run one after another
    int64_t stay_ns;              // of the last task; 0 if that was refused
    bool is_fresh;                // it was opened for a task that it has yet to be given
    struct outbound_task *waiter; // the one that was sent to wait in line

    unsigned refusals; // in a row
    int64_t rest_until_ns;
    char *reason;    // why it is refused, unless only for want of room
    int lack;        // if that will last: the errno of running its command there, or LACKS_OTHER
    bool fails_here; // this node lacks something too, so a new one is unlikely to do better
};

enum { LACKS_OTHER = -1 };

// Where an actor or a bundle is. The peer is NULL if it is nowhere.
struct home {
    struct peer *peer;
    uint64_t inbound_bundle; // its number there, or 0 if it is in none
};

// Whether it serves the queue that now has this number, and is not closing.
bool route_is_for(const struct route *route, queue_id queue);
struct route *routes_find(const struct outbound_channel *outbound_channel, queue_id queue,
                          const struct peer *peer);

// Asks the node, anew if it has refused the route. `queue` is 0 for an hold; `model` is the queue
// that describes it. It is refused at once if that cannot leave.
struct route *routes_open(struct outbound_channel *outbound_channel, queue_id queue, queue_id model,
                          struct home home);
void routes_close(struct route *route);

void routes_add_outbound_task(struct route *route, struct outbound_task *outbound_task, bool waits);

// The route may be freed. `answer` is NULL if the node has been lost.
void routes_remove_outbound_task(struct route *route, const struct outbound_task *outbound_task,
                                 const Message *answer, int64_t turnaround_ns);

// Sends no more along it for a while. `reason` may be NULL.
void routes_refuse(struct route *route, const char *reason);

// Those that are refused stay, unless `even_refused`.
void routes_close_all(struct outbound_channel *outbound_channel, bool even_refused);

// Closes those that are of no more use.
void routes_review(struct outbound_channel *outbound_channel);

message_handler routes_on_news;

// None may have an outbound task.
void routes_lose(struct peer *peer, const char *cause);

// What this node has on the peer in one class.
struct usage {
    unsigned outbound_tasks;
    unsigned slots;
};
struct usage routes_count(const struct peer *peer, const char *class_name);
