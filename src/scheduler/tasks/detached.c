#include "scheduler/tasks/detached.h"

#include <string.h>

#include "base/clock.h"
#include "base/fault.h"
#include "scheduler/state/clients.h"
#include "scheduler/state/memory.h"
#include "scheduler/state/pool_lanes.h"
#include "scheduler/state/queues.h"
#include "scheduler/tasks/label.h"
#include "scheduler/tasks/lookup.h"
#include "scheduler/tasks/pool_queues.h"
#include "scheduler/tasks/retention.h"
#include "scheduler/tasks/transitions.h"
#include "shm/preamble.h"

static void adopt(weir_task id, client_id client)
{
    (void)client;

    enum task_phase phase = lookup_state(id).phase;
    if (phase == TASK_DRAFT) {
        task_free(segment, id);
        return;
    }

    const struct queue_entry *queue = phase == TASK_FINISHED ? NULL : lookup_queue(id);
    cell_allocator_adopt(pool_lanes_allocator(), task_cell(id));
    if (queue)
        pool_queues_move(id, queues_id(queue));
}

// Frees a block or a page that the last scheduler took and did not get to use, or to free.
static bool free_if_leaked(block_id block, weir_task holder)
{
    const struct cell_allocator *allocator = pool_lanes_allocator();
    bool in_use = holder == BLOCK_PAGE_HOLDER
                      ? cell_allocator_uses_page(allocator, block_unit(block))
                      : cell_allocator_holds(allocator, task_cell(holder)) &&
                            task_in_cell(segment, task_cell(holder)) == holder;
    if (!in_use)
        block_give(segment, block, holder);
    return false;
}

void detached_start(void)
{
    memory_visit_tasks(CLIENT_POOL, adopt);
    memory_find(CLIENT_POOL, free_if_leaked);
    FOR_EACH_QUEUE_IN(queue, QUEUES_OF_CLIENT, CLIENT_POOL)
        pool_queues_close_if_unused(queue);
}

static bool makes_room(int error)
{
    return error_is_lack_of_room(error) && retention_expire_oldest();
}

static int draft_copy(uint64_t size, weir_task *id)
{
    cell_id cell;
    while (!(cell = cell_allocator_take(pool_lanes_allocator()))) {
        int error = memory_grow(CLIENT_POOL, SIZE_CLASS_PAGE, MEMORY_FOR_SUBMISSION);
        if (error && !makes_room(error))
            return error;
    }

    *id = task_draft(segment, cell);
    block_id *block = &task_at(segment, *id)->input_block;
    int error;
    do {
        error = memory_take(CLIENT_POOL, size, MEMORY_FOR_SUBMISSION, *id, block);
    } while (makes_room(error));

    if (error) {
        task_free(segment, *id);
        cell_allocator_give(pool_lanes_allocator(), cell);
    }
    return error;
}

// The copy's block has the preamble, with the delta in it; the input; and the label.
static int copy_task(weir_task draft, const struct pool_queue_choice *choice, weir_task *id)
{
    const struct task *source = task_at(segment, draft);
    uint32_t given_size = source->preamble_size;
    uint64_t input_size = source->input_size;
    const unsigned char *given = task_input(segment, draft, given_size, input_size);
    if (!given)
        return error_set(WEIR_EINVAL, "the draft is garbled");

    struct label label;
    label_describe(draft, &label);
    size_t preamble_size = preamble_add_delta(NULL, given, given_size, NULL, choice->delta_size);
    uint64_t size = preamble_size + input_size + label_store(NULL, &label);
    int error = draft_copy(size, id);
    if (error)
        return error;

    struct task *task = task_at(segment, *id);
    task->queue = choice->queue;
    task->tag = source->tag;
    task->submitted_ns = clock_now_ns();
    task->preamble_size = preamble_size;
    task->input_size = input_size;

    unsigned char *bytes = block_bytes(segment, task->input_block, *id, size);
    preamble_add_delta(bytes, given, given_size, choice->delta, choice->delta_size);
    label_store(mempcpy(bytes + preamble_size, given + given_size, input_size), &label);
    FAULT_POINT(detached_drafted);
    return 0;
}

int detached_submit(client_id client, uint64_t request, weir_task draft, weir_task *id)
{
    const struct answer *earlier = clients_recall(client, request);
    *id = earlier ? earlier->value : 0;
    if (lookup_state(*id).phase > TASK_DRAFT)
        return 0;

    const struct queue_entry *original = lookup_queue(draft);
    if (!original || original->client != client || !original->terms.detached ||
        lookup_state(draft).phase != TASK_DRAFT)
        return error_set(WEIR_EINVAL, "the draft is not from a detached queue");

    struct pool_queue_choice choice;
    int error = pool_queues_choose(queues_id(original), &choice);
    if (error)
        return error;

    error = copy_task(draft, &choice, id);
    if (error) {
        pool_queues_close_if_unused(choice.queue);
        return error_is_lack_of_room(error) ? WEIR_EFULL : error;
    }

    clients_remember_value(client, request, *id);
    FAULT_POINT(detached_stamped);
    pool_queues_move(*id, choice.queue);
    task_enter(task_at(segment, *id), TASK_HELD, 0);
    transitions_review(*id);
    return 0;
}
