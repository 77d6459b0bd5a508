// Other nodes' values. Each is put in this pool, where the tasks that need it read it in place.
// While the pool has no room for it, it lies in the gateway's own memory, so it never has to be
// sent again.
#pragma once

#include "gateway/membership/peers.h"

// The values that one envelope leaves out, by the index of the dependency. They last while a task
// holds them, even if they are dropped meanwhile.
struct held_values {
    struct inbound_value **at;
    size_t count; // 0 if there are none
};

// Errors: WEIR_EINVAL, if the envelope is garbled or names one that has not come.
int inbound_values_hold(const struct peer *peer, struct bytes envelope, struct held_values *held);
void inbound_values_let_go(struct held_values *held);

// Has them all in the pool, and reserves a task that depends on them. Its input is the envelope,
// with their ids here. If there is no room, values that no task needs make way.
int inbound_values_reserve(const struct held_values *held, weir_queue *queue, struct bytes envelope,
                           uint64_t tag, weir_task *id);

void inbound_values_on_put(const struct peer *peer, const PutValue *put, struct bytes body);
void inbound_values_on_drop(const struct peer *peer, const DropValue *drop);
void inbound_values_on_lost(const struct peer *peer);
