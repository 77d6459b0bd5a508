#include "shm/client_slot.h"

#include "base/fault.h"
#include "shm/completions.h"
#include "shm/doorbell.h"
#include "shm/eventcount.h"

enum { POLL_OFF, POLL_ARMED, POLL_FIRED, POLL_GATEWAY };

void client_slot_notify(const struct segment *segment, client_id client, cell_id cell)
{
    struct client_slot *slot = &segment->shared->client_slots[client];

    completions_post(segment, client, cell);
    FAULT_POINT(completion_posted);
    if (client == CLIENT_POOL) {
        doorbell_ring(segment, DOORBELL_SCHEDULER);
        return;
    }

    eventcount_notify(&slot->eventcount);

    uint32_t poll = atomic_load(&slot->poll);
    if (poll == POLL_GATEWAY) {
        doorbell_ring(segment, DOORBELL_GATEWAY);
    } else if (poll == POLL_ARMED &&
               atomic_compare_exchange_strong(&slot->poll, &poll, POLL_FIRED)) {
        FAULT_POINT(poll_fired);
        doorbell_call(segment, &segment->shared->calling_clients, client);
    }
}

void client_slot_report_garbage(const struct segment *segment, client_id client)
{
    atomic_store(&segment->shared->client_slots[client].garbled, true);
    doorbell_call(segment, &segment->shared->calling_clients, client);
}

void client_slot_arm(struct client_slot *slot)
{
    atomic_store(&slot->poll, POLL_ARMED);
}

void client_slot_forward_to_gateway(struct client_slot *slot)
{
    atomic_store(&slot->poll, POLL_GATEWAY);
}

void client_slot_leave(struct client_slot *slot)
{
    atomic_store(&slot->left, true);
}

void client_slot_block(const struct segment *segment, client_id client, weir_task parent,
                       weir_task awaited)
{
    struct client_slot *slot = &segment->shared->client_slots[client];
    atomic_store(&slot->parent, parent);
    atomic_store(&slot->awaited, awaited);
    atomic_fetch_add(&slot->blocked, 1);
    doorbell_call(segment, &segment->shared->calling_clients, client);
}

void client_slot_unblock(const struct segment *segment, client_id client)
{
    struct client_slot *slot = &segment->shared->client_slots[client];
    atomic_store(&slot->awaited, AWAITS_TIME);
    atomic_fetch_sub(&slot->blocked, 1);
    doorbell_call(segment, &segment->shared->calling_clients, client);
}

void client_slot_reset(struct client_slot *slot)
{
    atomic_store(&slot->blocked, 0);
    atomic_store(&slot->poll, POLL_OFF);
    atomic_store(&slot->left, false);
    atomic_store(&slot->garbled, false);
}

bool client_slot_has_fired(const struct client_slot *slot)
{
    return atomic_load(&slot->poll) == POLL_FIRED;
}
