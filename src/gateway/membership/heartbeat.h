// What this node tells the others of itself, and the names that they tell it.
//
//     JOINING ── nobody else has its name ──▶ OPEN ──▶ DRAINING ──▶ LEFT
#pragma once

#include "gateway/membership/peers.h"

// Sends a heartbeat if one is due, or if there is news. It also sees this node through joining, and
// out when it has been idle for too long.
void heartbeat_step(void);

// Says goodbye.
void heartbeat_leave(void);

// Does not return if the peer has this node's name, and the better right to it.
void heartbeat_check_name(const struct peer *peer);

// The other node that has an actor of this name, or NULL.
const struct peer *heartbeat_find_actor(const char *name);

// Whether this gateway has heard all the nodes that it can expect to, so that NULL means "none".
bool heartbeat_knows_all_actors(void);

// The peer's cap on a class, or NULL.
const Cap *heartbeat_find_cap(const struct peer *peer, uint64_t class_hash);
