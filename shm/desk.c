#include "shm/desk.h"

#include "base/fault.h"
#include "shm/bell.h"
#include "shm/doorbell.h"
#include "shm/notices.h"

enum { POLL_OFF, POLL_ARMED, POLL_FIRED, POLL_GATEWAY };

void desk_notify(const struct segment *segment, client_id client, cell_id cell)
{
    struct desk *desk = &segment->board->desks[client];

    notices_post(segment, client, cell);
    FAULT_POINT(notice_posted);
    if (client == CLIENT_POOL) {
        doorbell_ring(segment, DOOR_SCHEDULER);
        return;
    }

    bell_ring(&desk->bell);

    uint32_t poll = atomic_load(&desk->poll);
    if (poll == POLL_GATEWAY) {
        doorbell_ring(segment, DOOR_GATEWAY);
    } else if (poll == POLL_ARMED &&
               atomic_compare_exchange_strong(&desk->poll, &poll, POLL_FIRED)) {
        FAULT_POINT(poll_fired);
        doorbell_call(segment, &segment->board->calling_clients, client);
    }
}

void desk_report_garbage(const struct segment *segment, client_id client)
{
    atomic_store(&segment->board->desks[client].garbled, true);
    doorbell_call(segment, &segment->board->calling_clients, client);
}

void desk_arm(struct desk *desk)
{
    atomic_store(&desk->poll, POLL_ARMED);
}

void desk_forward_to_gateway(struct desk *desk)
{
    atomic_store(&desk->poll, POLL_GATEWAY);
}

void desk_leave(struct desk *desk)
{
    atomic_store(&desk->left, true);
}

void desk_block(const struct segment *segment, client_id client, weir_task parent,
                weir_task awaited)
{
    struct desk *desk = &segment->board->desks[client];
    atomic_store(&desk->parent, parent);
    atomic_store(&desk->awaited, awaited);
    atomic_fetch_add(&desk->blocked, 1);
    doorbell_call(segment, &segment->board->calling_clients, client);
}

void desk_unblock(const struct segment *segment, client_id client)
{
    struct desk *desk = &segment->board->desks[client];
    atomic_store(&desk->awaited, AWAITS_TIME);
    atomic_fetch_sub(&desk->blocked, 1);
    doorbell_call(segment, &segment->board->calling_clients, client);
}

void desk_reset(struct desk *desk)
{
    atomic_store(&desk->blocked, 0);
    atomic_store(&desk->poll, POLL_OFF);
    atomic_store(&desk->left, false);
    atomic_store(&desk->garbled, false);
}

bool desk_has_fired(const struct desk *desk)
{
    return atomic_load(&desk->poll) == POLL_FIRED;
}
