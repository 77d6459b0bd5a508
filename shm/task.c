#include "shm/task.h"

#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "base/fault.h"
#include "shm/bits.h"
#include "shm/block.h"
#include "shm/client_slot.h"
#include "shm/eventcount.h"

const char *task_state_name(union task_state state)
{
    return state.phase == TASK_FINISHED              ? status_name(state.status)
           : task_is_with_worker(state, state.owner) ? "running"
           : state.phase == TASK_SPILLED             ? "spilled"
                                                     : "queued";
}

int task_error_stale(weir_task id)
{
    return error_set(WEIR_ESTALE, "task %" PRIu64 " has expired, or is unknown here", id);
}

struct journal_entry *task_journal_entry(const struct segment *segment, weir_task id)
{
    // Reading an annex would give it memory, so first see whether it can have an entry.
    client_id owner;
    if (!segment->control->journal.is_on ||
        !block_page_owner(segment, task_cell(id) / UNIT_CELLS, &owner) || owner != CLIENT_POOL)
        return NULL;

    struct journal_entry *entry = &task_annex(segment, id)->entry;
    return atomic_load(&entry->task) == id ? entry : NULL;
}

weir_task task_public_id(const struct segment *segment, weir_task id)
{
    // The cell may go to another task while the number is read.
    const struct journal_entry *entry = task_journal_entry(segment, id);
    weir_task number = entry ? entry->number : id;
    atomic_thread_fence(memory_order_acquire);
    return entry && atomic_load(&entry->task) == id ? number : id;
}

weir_task task_draft(const struct segment *segment, cell_id cell)
{
    struct task *task = task_at(segment, cell);
    union task_state last = {.word = atomic_load_explicit(&task->state, memory_order_relaxed)};

    // A cell that reads as zero may have had tasks before its page went back to the kernel.
    union task_state draft = {.phase = TASK_DRAFT};
    draft.generation =
        last.word ? (uint64_t)last.generation + 1 : segment->control->slabs.generation_floor;
    if (draft.generation < GENERATION_MIN)
        draft.generation = GENERATION_MIN;

    task->input_size = 0;
    task->preamble_size = 0;
    task->input_block = 0;
    task_clear_output(task);
    atomic_store_explicit(&task->state, draft.word, memory_order_release);

    FAULT_POINT(task_drafted);
    return task_id(cell, draft);
}

void task_enter(struct task *task, enum task_phase phase, unsigned owner)
{
    union task_state state = {.word = atomic_load_explicit(&task->state, memory_order_relaxed)};

    // Release pairs with the swap that claims the task: the winner sees the whole input.
    atomic_store_explicit(&task->state, task_next(state, phase, owner, 0).word,
                          memory_order_release);
}

void task_set_retries(struct task *task, unsigned retries)
{
    union task_state state = {.word = atomic_load_explicit(&task->state, memory_order_relaxed)};
    state.retries = retries;
    atomic_store_explicit(&task->state, state.word, memory_order_relaxed);
}

void task_enter_as(struct task *task, union task_state kept)
{
    task_set_retries(task, kept.retries);
    union task_state state = {.word = atomic_load_explicit(&task->state, memory_order_relaxed)};
    atomic_store(&task->state, task_next(state, kept.phase, 0, kept.status).word);
}

void task_free(const struct segment *segment, weir_task id)
{
    struct task *task = task_at(segment, id);
    block_id input_block = task->input_block;
    block_id output_block = task->output_block;

    // The state goes first, so that whoever copies a detached result can tell if it was too late.
    union task_state free = {.phase = TASK_FREE, .generation = id >> CELL_BITS};
    atomic_store_explicit(&task->state, free.word, memory_order_release);
    FAULT_POINT(task_released);

    block_give(segment, input_block, id);
    block_give(segment, output_block, id);
}

unsigned char *task_input(const struct segment *segment, weir_task id, uint32_t preamble_size,
                          uint64_t input_size)
{
    struct task *task = task_at(segment, id);
    uint64_t size;
    if (__builtin_add_overflow(input_size, preamble_size, &size))
        return NULL;

    if (task->input_block)
        return block_bytes(segment, task->input_block, id, size);
    return size <= TASK_INLINE_SIZE ? task->bytes : NULL;
}

const void *task_output(const struct segment *segment, weir_task id, uint64_t output_size)
{
    const struct task *task = task_at(segment, id);
    if (task->output_block)
        return block_bytes(segment, task->output_block, id, output_size);

    size_t offset = task->output_offset;
    if (offset > TASK_INLINE_SIZE || output_size > TASK_INLINE_SIZE - offset)
        return NULL;
    return segment->read_only_cells[task_cell(id)].task.bytes + offset;
}

void task_clear_output(struct task *task)
{
    task->code = 0;
    task->output_size = 0;
    task->output_block = 0;
    task->output_offset = 0;
    task->output_kind = OUTPUT_DATA;
}

void task_result(const struct segment *segment, weir_task id, union task_state state,
                 weir_result *result)
{
    static const _Alignas(PAYLOAD_ALIGNMENT) char nothing[1];

    const struct task *task = task_at(segment, id);
    *result = (weir_result){
        .task = id,
        .status = state.status,
        .code = task->code,
        .data = nothing,
        .stderr_data = nothing,
        .tag = task->tag,
        .message = status_name(state.status),
        .attempts = state.retries + 1,
    };

    uint64_t size = task->output_size;
    const char *output = size ? task_output(segment, id, size) : NULL;
    enum output_kind kind = task->output_kind;
    if (output && kind == OUTPUT_MESSAGE) {
        result->has_cause = output[size - 1] == '\0';
        result->message = result->has_cause ? output : result->message;
    } else if (output) {
        result->data = output;
        result->size = size;
    }

    uint64_t errors_size;
    if (output && kind == OUTPUT_WITH_ERRORS && size >= sizeof errors_size) {
        size -= sizeof errors_size;
        memcpy(&errors_size, output + size, sizeof errors_size);
        result->stderr_size = MIN(errors_size, size);
        result->size = size - result->stderr_size;
        result->stderr_data = output + result->size;
    }
}

bool task_finished_result(const struct segment *segment, weir_task id, weir_result *result)
{
    union task_state state = task_look_up(segment, id);
    if (state.phase != TASK_FINISHED)
        return false;

    task_result(segment, id, state, result);
    result->task = task_public_id(segment, id);
    return true;
}

void task_watch(const struct segment *segment, weir_task id, bool watched)
{
    if (watched)
        bits_set(segment->shared->watched, task_cell(id));
    else
        bits_clear(segment->shared->watched, task_cell(id));
}

bool task_move(const struct segment *segment, client_id client, weir_task id, union task_state from,
               union task_state to)
{
    // After the swap the cell is another's, which may reuse it at once.
    struct task *task = task_at(segment, id);
    block_id input_block = task->input_block;
    if (!task_swap(task, from, to))
        return false;

    if (to.phase == TASK_FINISHED) {
        FAULT_POINT(task_finished);
        task_announce(segment, client, id, input_block);
    } else if (to.phase == TASK_HELD) {
        FAULT_POINT(task_handed_back);
        client_slot_notify(segment, CLIENT_POOL, task_cell(id));
    }
    return true;
}

void task_announce(const struct segment *segment, client_id client, weir_task id,
                   block_id input_block)
{
    // A detached task keeps its input, which also holds what `weir tasks` shows of it.
    if (client != CLIENT_POOL)
        block_give(segment, input_block, id);

    eventcount_notify(&task_at(segment, id)->eventcount);
    client_slot_notify(segment, client, task_cell(id));
    if (bits_test(segment->shared->watched, task_cell(id)))
        client_slot_notify(segment, CLIENT_POOL, task_cell(id));
}
