#include "scheduler/tasks/lookup.h"

#include "scheduler/state/queues.h"
#include "scheduler/state/workers.h"
#include "shm/block.h"

bool lookup_owner(weir_task id, client_id *client)
{
    return block_page_owner(segment, task_cell(id) / UNIT_CELLS, client);
}

union task_state lookup_task(weir_task id, client_id *client)
{
    return lookup_owner(id, client) ? task_state(task_at(segment, id), id)
                                    : (union task_state){.phase = TASK_FREE};
}

union task_state lookup_state(weir_task id)
{
    return lookup_task(id, &(client_id){0});
}

worker_id lookup_worker(weir_task id)
{
    union task_state state = lookup_state(id);
    worker_id worker = state.owner;
    return task_is_with_worker(state, worker) && worker < WORKER_SLOTS_MAX &&
                   workers_at(worker)->live && workers_slot(worker)->task == id
               ? worker
               : 0;
}

const struct queue_entry *lookup_queue(weir_task id)
{
    client_id client;
    if (!lookup_owner(id, &client))
        return NULL;

    const struct queue_entry *queue = queues_at(task_at(segment, id)->queue % QUEUES_MAX);
    return queue->live && queue->client == client ? queue : NULL;
}

const struct queue_terms *lookup_terms(weir_task id)
{
    return &(lookup_queue(id) ?: queues_at(0))->terms;
}

weir_task lookup_in_hand(worker_id worker)
{
    weir_task id = atomic_load(&workers_slot(worker)->task);
    union task_state state = lookup_state(id);
    return task_is_with_worker(state, worker) || state.phase == TASK_HELD ? id : 0;
}

// With a `queue` of 0, of any.
static bool any_in_hand(client_id client, queue_id queue)
{
    FOR_EACH_WORKER(worker) {
        client_id owner;
        weir_task id = lookup_in_hand(worker);
        if (id && lookup_owner(id, &owner) && owner == client &&
            (!queue || task_at(segment, id)->queue == queue))
            return true;
    }
    return false;
}

bool lookup_any_of_queue(queue_id queue)
{
    return any_in_hand(queues_at(queue)->client, queue) || queues_count_away(queue) > 0;
}

bool lookup_any_of_client(client_id client)
{
    if (any_in_hand(client, 0))
        return true;

    FOR_EACH_QUEUE_IN(queue, QUEUES_OF_CLIENT, client)
        if (pool_is_clustered() && queues_count_away(queue) > 0)
            return true;
    return false;
}
