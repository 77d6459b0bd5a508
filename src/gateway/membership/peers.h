// The other gateways: meeting them, the stream to each, and giving them up. This node is a peer of
// its own, so work that the gateway places here takes the same path as any.
//
//              it is heard             an open session, and a heartbeat
//     VACANT ──────────────▶ GREETING ───────────────────────────────▶ MET
//        ▲                      │  ▲────────── it gives us up ─────────┤
//        └──────────────────────┴───── it leaves, or falls silent ─────┘
//
// Higher layers see only peers that are MET, and keep what they know of each by its index.
#pragma once

#include "gateway/core/loop.h"
#include "gateway/membership/message.h"
#include "gateway/transport/seal.h"
#include "gateway/transport/session.h"

struct peer {
    enum { PEER_VACANT, PEER_GREETING, PEER_MET } state;
    unsigned index;  // below NODES_MAX
    uint32_t number; // for the records of the tasks that it runs
    struct incarnation incarnation;
    struct session session;
    Heartbeat *heartbeat; // the latest; never NULL once it is MET
    int64_t heard_ns;
    bool has_left; // it is forgotten once its packet has been read

    int64_t written_ns;     // 0 until there has been more than heartbeats to say
    uint64_t work_end;      // where in the stream the last of that ends
    uint64_t heartbeat_end; // and the last heartbeat
};

struct peer_handlers {
    void (*heard)(const struct peer *peer); // it has a new heartbeat
    void (*message)(const struct peer *peer, const Message *message, struct bytes body);

    // Afterwards nothing may refer to it. `reason` follows its name.
    void (*lost)(const struct peer *peer, const char *reason);
};

int peers_open(const struct peer_handlers *handlers);

// Gives up those that have been silent for too long, and then takes in what has come. In that
// order, a gateway that was stopped for a while does not act on what has since gone stale.
void peers_receive(bool is_broker_readable);
void peers_transmit(void);

// Makes a copy of this node's heartbeat the present one, and if `is_sent` tells all.
void peers_beat(const Heartbeat *heartbeat, bool is_sent);

const struct peer *peers_self(void);
const struct peer *peers_next(const struct peer *peer);
#define FOR_EACH_PEER(name) \
    for (const struct peer *(name) = peers_self(); (name); (name) = peers_next(name))

// Whether a gateway that has been heard lately has yet to be met.
bool peers_are_greeting(void);

bool peers_have_undelivered(void);
void peers_check(void);

static inline bool peer_is_self(const struct peer *peer)
{
    return peer->index == 0;
}

// Whether it is past listening for a namesake.
static inline bool peer_has_joined(const struct peer *peer)
{
    return peer->heartbeat->phase != HEARTBEAT__PHASE__JOINING;
}

// Whether it takes work, by its last heartbeat.
static inline bool peer_takes_work(const struct peer *peer)
{
    return peer_is_self(peer) || peer->heartbeat->phase == HEARTBEAT__PHASE__OPEN;
}

// Whether this pool takes new work from it. One that drains still takes its own.
static inline bool peer_is_welcome(const struct peer *peer)
{
    return peer_is_self(peer) || control->phase == POOL_OPEN;
}

// Whether it has been heard lately.
bool peer_is_live(const struct peer *peer);

// Whether work can be sent to it now: it takes work and is live, and this node has joined.
bool peer_is_open(const struct peer *peer);

// Whether so much is waiting to go to it that no more tasks should.
bool peer_is_congested(const struct peer *peer);

// Returns where the caller is to put the body.
unsigned char *peer_write(const struct peer *peer, const ProtobufCMessage *message,
                          size_t body_size);
#define SEND(peer, ...) peer_write(peer, &MESSAGE(__VA_ARGS__)->base, 0)
