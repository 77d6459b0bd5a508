// The other gateways: meeting them, the reliable stream to each, and giving them up.
//
// Each side of a pair has a random session, and a packet counts only if it names the recipient's. A
// peer is confirmed by the first that does, since no recording of an earlier time could. Counters
// that must rise turn away replays from within the session.
//
// To give a peer up is to forget its session. Whatever it sends under the old one is then dropped,
// so a superseded attempt has no result; and when it learns of the new one, it gives us up in turn.
#pragma once

#include "base/list.h"
#include "gateway/transport/seal.h"
#include "gateway/transport/stream.h"
#include "policy/spill.h"

struct peer {
    struct list in_peers;
    struct incarnation incarnation;
    uint64_t session;
    uint64_t their_session;
    bool is_confirmed;
    bool owes_greeting;
    uint64_t counters[2]; // the highest seen: for all, and for us
    uint64_t heartbeat_counter;
    Heartbeat *heartbeat; // never NULL once it is confirmed
    int64_t heard_ns;
    int64_t written_ns;
    struct reliable_stream line;

    // heartbeat.c and routes.c
    struct view view;
    int *cap_rooms;          // for each of the heartbeat's caps, what others leave of it
    struct route *candidate; // destinations.c, during one choice
    int64_t trip_ns;
    uint64_t turn;
    struct list routes;

    // inbound_queues.c and inbound tasks.c
    struct list inbound_queues;
    struct inbound_task **inbound_tasks; // by outbound task
    size_t inbound_task_capacity;
};

// This node comes first.
extern struct list peers;
extern struct peer *const self;

#define FOR_EACH_PEER(name)                       \
    FOR_EACH(struct peer, name, &peers, in_peers) \
        if ((name)->is_confirmed)

int peers_open(void);

// Gives up the peers that have been silent for too long. It comes before reading, so that a gateway
// that was stopped for a while does not act on what has since gone stale.
void peers_expire(void);

void peers_receive(bool is_direct, const unsigned char *message, size_t size);
void peers_read_own_messages(void);
void peers_transmit(void);

// Makes this node's own heartbeat, which it takes over, the present one, and sends it to all.
void peers_beat(Heartbeat *heartbeat);

// Whether it has joined, and so is a node.
bool peer_is_node(const struct peer *peer);

// Whether it has been heard lately.
bool peer_is_near(const struct peer *peer);

// Whether it takes work, by its last heartbeat.
bool peer_takes_work(const struct peer *peer);

// Whether work can be sent to it now: it takes work and is near, and this node has joined.
bool peer_is_open(const struct peer *peer);

// Whether this pool takes new work from it. One that drains still takes its own.
bool peer_is_welcome(const struct peer *peer);

// Whether so much is waiting to go to it that no more tasks should.
bool peer_is_congested(const struct peer *peer);

bool peers_have_undelivered(void);

// Returns where the caller is to put the body.
unsigned char *peer_write(struct peer *peer, const Message *message, size_t body_size);

#define MESSAGE(name, ...)                                             \
    (&(Message){.base = PROTOBUF_C_MESSAGE_INIT(&message__descriptor), \
                .kind = MESSAGE__KIND__##name,                         \
                __VA_ARGS__})
#define SEND(peer, ...) peer_write(peer, MESSAGE(__VA_ARGS__), 0)
