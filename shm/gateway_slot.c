#include "shm/gateway_slot.h"

#include <string.h>

#include "base/text.h"
#include "shm/block.h"
#include "shm/channel.h"
#include "shm/client_slot.h"
#include "shm/completions.h"
#include "shm/doorbell.h"

enum { REACH_BITS = 2 };

// The gateway is the only writer, so this needs no locked instruction. The swap that claims or
// finishes the task orders it.
static void count_away(const struct segment *segment, queue_id queue, int change)
{
    _Atomic uint32_t *away = &segment->shared->gateway_slot.away[queue];
    atomic_store_explicit(away, atomic_load_explicit(away, memory_order_relaxed) + change,
                          memory_order_release);
}

union task_state gateway_slot_claim(const struct segment *segment, lane_id lane, queue_id queue,
                                    weir_task id)
{
    struct task *task = task_at(segment, id);
    union task_state queued = task_state(task, id);
    union task_state spilled = task_next(queued, TASK_SPILLED, 0, queued.status);

    count_away(segment, queue, 1);
    if (queued.phase != TASK_QUEUED || queued.owner != lane || !task_swap(task, queued, spilled)) {
        count_away(segment, queue, -1);
        return (union task_state){.phase = TASK_FREE};
    }

    // Its priority may have changed and changed back since the caller looked.
    if (task->queue == queue)
        return spilled;
    gateway_slot_return(segment, queue, id, false);
    return (union task_state){.phase = TASK_FREE};
}

// The scheduler marks a task at most once, so each of these loops goes round at most twice.

void gateway_slot_note_attempts(const struct segment *segment, weir_task id, unsigned retries,
                                bool was_preempted)
{
    union task_state state;
    while ((state = task_state(task_at(segment, id), id)).phase == TASK_SPILLED) {
        union task_state noted = state;
        noted.retries = MAX((unsigned)state.retries, retries);
        noted.status = was_preempted && !state.status ? STATUS_PREEMPTED : state.status;
        if (task_swap(task_at(segment, id), state, noted))
            break;
    }
}

void gateway_slot_note_interrupted(const struct segment *segment, weir_task id)
{
    union task_state state;
    while ((state = task_state(task_at(segment, id), id)).phase == TASK_SPILLED)
        if (task_swap(task_at(segment, id), state, task_next(state, TASK_SPILLED, 1, state.status)))
            break;
}

void gateway_slot_return(const struct segment *segment, queue_id queue, weir_task id,
                         bool spend_retry)
{
    union task_state state;
    while ((state = task_state(task_at(segment, id), id)).phase == TASK_SPILLED) {
        bool spends = spend_retry && state.status != WEIR_CANCELLED;
        union task_state held = task_next(state, TASK_HELD, 0, spends ? 0 : state.status);
        held.retries += spends;
        if (task_move(segment, CLIENT_POOL, id, state, held))
            break;
    }
    count_away(segment, queue, -1);
}

client_id gateway_slot_finish(const struct segment *segment, queue_id queue, weir_task id,
                              weir_status status, unsigned retries)
{
    struct task *task = task_at(segment, id);
    block_id input_block = task->input_block;
    client_id client = segment->control->queues.at[queue].client;

    union task_state state;
    while ((state = task_state(task, id)).phase == TASK_SPILLED) {
        union task_state finished = task_next(state, TASK_FINISHED, 0, status);
        finished.retries = retries;
        if (task_swap(task, state, finished))
            break;
    }

    if (client != CLIENT_POOL)
        block_give(segment, input_block, id);
    completions_post(segment, client, task_cell(id));
    count_away(segment, queue, -1);
    return client;
}

void gateway_slot_watch(const struct segment *segment, channel_id channel, bool watches)
{
    atomic_bool *watched = &segment->shared->channels[channel].gateway_watches;
    if (atomic_load(watched) != watches)
        atomic_store(watched, watches);
}

void gateway_slot_set_reach(const struct segment *segment, uint64_t channel_serial, bool reaches)
{
    channel_id channel = channel_serial % CHANNELS_MAX;
    uint64_t word = channel_serial << REACH_BITS | (reaches ? REACH_SOMEWHERE : REACH_NOWHERE);
    if (atomic_exchange(&segment->shared->gateway_slot.reaches[channel], word) != word && !reaches)
        doorbell_call(segment, &segment->shared->wanted_channels, channel);
}

enum reach gateway_slot_reach(const struct segment *segment, channel_id channel)
{
    uint64_t word = atomic_load(&segment->shared->gateway_slot.reaches[channel]);
    return word >> REACH_BITS == segment->control->channels.at[channel].serial
               ? word % (1 << REACH_BITS)
               : REACH_UNKNOWN;
}

bool gateway_slot_cancel(const struct segment *segment, weir_task id, union task_state from)
{
    if (!task_swap(task_at(segment, id), from,
                   task_next(from, TASK_SPILLED, from.owner, WEIR_CANCELLED)))
        return false;

    atomic_store(&segment->shared->gateway_slot.has_cancellations, true);
    doorbell_ring(segment, DOORBELL_GATEWAY);
    return true;
}

bool gateway_slot_take_cancellations(const struct segment *segment)
{
    atomic_bool *flag = &segment->shared->gateway_slot.has_cancellations;
    return atomic_load(flag) && atomic_exchange(flag, false);
}

uint32_t gateway_slot_number_node(const struct segment *segment, const char *name)
{
    struct gateway_slot *slot = &segment->shared->gateway_slot;
    uint32_t number = atomic_fetch_add(&slot->last_node, 1) + 1;
    text_copy(slot->node_names[number % COUNT_OF(slot->node_names)], NODE_NAME_SIZE, name);
    return number;
}

bool gateway_slot_name_node(const struct segment *segment, uint32_t number,
                            char name[NODE_NAME_SIZE])
{
    const struct gateway_slot *slot = &segment->shared->gateway_slot;
    memcpy(name, slot->node_names[number % COUNT_OF(slot->node_names)], NODE_NAME_SIZE - 1);
    name[NODE_NAME_SIZE - 1] = '\0';

    // The count goes up before a name is overwritten.
    atomic_thread_fence(memory_order_acquire);
    return atomic_load(&slot->last_node) - number < COUNT_OF(slot->node_names);
}

void gateway_slot_reset(const struct segment *segment)
{
    struct gateway_slot *gateway_slot = &segment->shared->gateway_slot;
    for (uint32_t queue = 0; queue < segment->control->queues.end; queue++)
        atomic_store(&gateway_slot->away[queue], 0);
    for (uint32_t channel = 0; channel < segment->control->channels.end; channel++) {
        atomic_store(&gateway_slot->reaches[channel], 0);
        gateway_slot_watch(segment, channel, false);
    }
    atomic_store(&gateway_slot->is_busy, false);
    atomic_store(&gateway_slot->is_connected, false);
}
