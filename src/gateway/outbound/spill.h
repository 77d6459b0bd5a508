// Taking a channel's waiting tasks from its lanes: as many as would wait here for longer than a
// trip, and as there is room for.
#pragma once

#include "gateway/outbound/channels.h"
#include "shm/lane.h"

struct spill {
    int64_t served_ns;   // when a task last left
    bool is_watching;    // a submission rings the gateway, and not the scheduler
    bool has_backlog;    // or may have
    bool is_pressing;    // and that waits behind tasks that are away
    unsigned lane_count; // the scheduler's lane comes first
    lane_id *lanes;
    uint32_t lanes_version;

    unsigned turn;
    const struct peer *last_peer;
    int64_t pause_ns;
    int64_t quota_backoff_ns; // until when not to ask again
    struct pace pace;
    int64_t paced_ns; // the round in which that was measured
};

const struct spill *spill_of(const struct outbound_channel *channel);

// Whether it is being watched, and has a task.
bool spill_has_news(const struct outbound_channel *channel);

// Work that is `outranked` by a pressing channel must not stand in line on another node, where it
// would start between two of that one's tasks.
void spill_step(const struct outbound_channel *channel, bool reviews, bool outranked);
void spill_forget(const struct outbound_channel *channel);
