// The lanes that a lease covers, and whose turn it is. Turns carry on from one lease to the next,
// so that short ones do not favour the first lanes.
#pragma once

#include "shm/lane.h"

struct rota {
    const struct segment *segment;
    channel_id channel;
    bool is_actor;
    unsigned turn;
    weir_task failed; // the last task that may be coming back for a retry

    // What the last successful look found.
    lane_id lane;
    struct lane_front front;

    // The clients' lanes, as of this version of the channel.
    uint32_t version;
    unsigned lane_count;
    lane_id lanes[QUEUES_MAX];
};

void rota_begin(struct rota *rota, const struct segment *segment, channel_id channel,
                bool is_actor);

// Finds a queued task, in the first lane that has one from that whose turn it is.
bool rota_look(struct rota *rota);

// Whether what the last look found is still first in its lane, and so needs no other look.
bool rota_is_unmoved(const struct rota *rota);

void rota_end_turn(struct rota *rota);
void rota_note_failure(struct rota *rota, weir_task id);
