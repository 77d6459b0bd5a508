// What this node tells the others of itself, and what it makes of what they tell it.
#pragma once

#include "gateway/membership/peers.h"

// Sends a heartbeat if one is due, or if there is news. It also sees this node through joining, and
// out when it has been idle for too long.
void heartbeat_step(void);

// Says goodbye.
void heartbeat_leave(void);

bool heartbeat_is_sound(const Heartbeat *heartbeat);

// Takes in the peer's new heartbeat.
void heartbeat_hear(struct peer *peer);

// The views go by this pool's numbers for resources, and a new channel may have brought new ones.
void heartbeat_follow_names(void);

// How many slots of the class this node may fill there; INT_MAX if it has no cap.
int heartbeat_cap_room(const struct peer *peer, const char *class_name);

// The peer that has an actor of this name, or NULL.
struct peer *heartbeat_find_actor(const char *name);
