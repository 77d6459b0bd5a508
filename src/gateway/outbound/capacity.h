// What this node believes of each node's room: what it last heard, and what it has sent since.
#pragma once

#include "gateway/membership/peers.h"
#include "policy/spill.h"

struct capacity {
    struct view view; // by this pool's numbers for resources
    int64_t trip_ns;
    uint64_t turn; // higher if it was sent work later

    // This node's work there, by class.
    struct class_usage {
        int tasks;
        int slots;
        int tasks_heard; // as they were at the heartbeat with this serial
        uint64_t serial;
    } * classes;
};

const struct capacity *capacity_of(const struct peer *peer);

// It changes whenever some node may have more room.
uint64_t capacity_version(void);

// A new channel may have brought new resources.
void capacity_follow_names(void);

// Counts work that goes to the peer, or has come back. A bundle has the class 0.
void capacity_count(const struct peer *peer, class_id class, const struct amounts *needs, int tasks,
                    int slots);
void capacity_note_turn(const struct peer *peer);
void capacity_note_trip(const struct peer *peer, int64_t trip_ns);

// Whether this node fills all that others leave of the peer's cap on the class.
bool capacity_is_at_cap(const struct peer *peer, class_id class, uint64_t class_hash);

void capacity_on_heard(const struct peer *peer);

// All its work must have been counted back.
void capacity_on_lost(const struct peer *peer);
