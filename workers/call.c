#include "workers/call.h"

#include <errno.h>
#include <string.h>

#include "base/error.h"
#include "base/fault.h"
#include "base/process.h"
#include "base/text.h"
#include "shm/block.h"
#include "shm/client_slot.h"
#include "shm/preamble.h"
#include "shm/worker_slot.h"

static int take_output_block(struct call *call, unsigned size_class, block_id *block)
{
    struct worker *worker = call->worker;

    // While the output moves, the worker slot must name both its old block and its new one.
    _Atomic block_id *intents = worker->slot->blocks;
    _Atomic block_id *intent = &intents[call->output_block && intents[0] == call->output_block];

    for (int error = 0;;) {
        *block = block_take(&worker->segment, call->client, size_class, BLOCK_FOR_RESULT, call->id,
                            intent);
        if (*block || error)
            return *block ? 0 : error;

        struct request request = {.kind = REQUEST_GROW, .subject = call->id, .number = size_class};
        error = link_ask(&worker->link, &request, NULL, NULL, NULL);
    }
}

RARE static int grow_output(struct call *call, size_t size)
{
    const struct segment *segment = &call->worker->segment;
    if (call->worker->fork_depth != process_fork_depth())
        return error_set(WEIR_EFORKED, "a process that a task has forked can give no output");

    unsigned size_class = block_size_class(size);
    if (size_class == SIZE_CLASSES)
        return error_set(WEIR_ELIMIT, "an output of %s is over the limit of any pool",
                         units_size(size).text);

    block_id block;
    int error = take_output_block(call, size_class, &block);
    unsigned char *bytes = error ? NULL : block_bytes(segment, block, call->id, size);
    if (!bytes)
        return error ?: WEIR_ESTALE;

    memcpy(bytes, call->output, call->output_size);
    block_give(segment, call->output_block, call->id);
    call->output = bytes;
    call->output_block = block;
    call->output_capacity = block_class_size(size_class);
    return 0;
}

void *weir_output(weir_call *public, size_t size)
{
    struct call *call = (struct call *)public;
    int error = size > call->output_capacity ? grow_output(call, size) : 0;
    call->was_refused_output = error != 0;
    if (error) {
        errno = error_is_lack_of_room(error) ? EAGAIN : ENOMEM;
        return NULL;
    }

    call->output_size = size;
    return call->output;
}

int weir_dependency(weir_call *public, size_t index, weir_result *result)
{
    const struct call *call = (const struct call *)public;
    if (index >= public->dependency_count)
        return error_set(WEIR_EINVAL, "the task has %zu dependencies, so none has the index %zu",
                         public->dependency_count, index);

    if (call->envelope)
        envelope_dependency(call->envelope, index, result);
    else if (!task_finished_result(&call->worker->segment,
                                   preamble_dependency(call->contents.preamble, index), result))
        return error_set(WEIR_ESTALE, "the result of the dependency has gone");
    return 0;
}

weir_status call_explain(struct call *call, weir_status status, int code)
{
    char message[MESSAGE_SIZE];
    text_copy(message, sizeof message, error_detail());

    call->output_size = 0;
    if (!weir_output(&call->public, strlen(message) + 1))
        call->output_size = call->output_capacity;
    if (call->output_size > 0)
        text_copy((char *)call->output, call->output_size, message);

    call->output_kind = OUTPUT_MESSAGE;
    call->code = code;
    return status;
}

// A client's own lane says which queue a task is from. In the scheduler's lane only the task does.
static const struct queue_entry *find_queue(struct call *call, lane_id lane,
                                            const struct task *task)
{
    const struct control *control = call->worker->segment.control;
    call->queue_id = lane < QUEUES_MAX ? lane : task->queue % QUEUES_MAX;

    const struct queue_entry *queue = &control->queues.at[call->queue_id];
    bool fits =
        queue->live && queue->client == call->client &&
        control->channels.at[queue->channel].key.runtime_env == call->worker->entry->runtime_env;
    return fits ? queue : NULL;
}

static bool open_input(struct call *call, const struct task *task)
{
    uint32_t preamble_size = task->preamble_size;
    uint64_t input_size = task->input_size;
    const unsigned char *bytes =
        task_input(&call->worker->segment, call->id, preamble_size, input_size);
    if (!bytes)
        return false;

    // Another attempt needs the input whole. If there can be none, the output may take its place.
    if (bytes == task->bytes) {
        bytes = memcpy(call->worker->input, bytes, preamble_size + input_size);
        if (call->queue->terms.retries > call->state.retries || call->key->preemptible ||
            call->key->group)
            call->output_offset = roundup(preamble_size + input_size, PAYLOAD_ALIGNMENT);
    }
    call->output_capacity = TASK_INLINE_SIZE - call->output_offset;

    call->contents = (struct contents){call->id,      call->queue->terms.deadline_ns, bytes,
                                       preamble_size, bytes + preamble_size,          input_size};
    call->envelope = call->queue->terms.is_inbound ? call->contents.input : NULL;
    return !call->envelope || envelope_read(call->envelope, input_size, &call->contents);
}

static void fill_public(struct call *call)
{
    const struct contents *contents = &call->contents;
    call->public.task = contents->id;
    call->public.function = call->queue->terms.function;
    call->public.rank = call->queue->terms.rank;
    call->public.group_size = call->queue->terms.group_size;
    if (contents->preamble_size > 0)
        call->public.dependency_count =
            preamble_dependency_count(contents->preamble, contents->preamble_size);
}

static bool missed_deadline(const struct call *call, const struct task *task)
{
    int64_t deadline_ns = call->contents.deadline_ns;
    return deadline_ns && task_has_never_run(call->state) &&
           call->worker->slot->started_ns > time_after(task->submitted_ns, deadline_ns);
}

void call_run(struct call *call, struct worker *worker, const struct runner *runner, lane_id lane,
              weir_task id, union task_state state)
{
    const struct task *task = task_at(&worker->segment, id);
    *call = (struct call){
        .public = {.state = runner->state, .attempt = state.retries + 1},
        .id = id,
        .worker = worker,
        .state = state,
        .output = worker->output,
    };

    block_page_owner(&worker->segment, task_cell(id) / UNIT_CELLS, &call->client);
    call->queue = find_queue(call, lane, task);
    call->key = &worker->segment.control->channels.at[call->queue ? call->queue->channel : 0].key;
    if (!call->queue || !open_input(call, task)) {
        call->status = WEIR_NOT_STARTED;
        client_slot_report_garbage(&worker->segment, call->client);
        return;
    }

    fill_public(call);
    call->status = missed_deadline(call, task) ? WEIR_MISSED_DEADLINE : runner->run(runner, call);

    // The task's own code says little if it failed for want of room.
    if (call->status == WEIR_FAILED && call->was_refused_output && call->output_size == 0)
        call_explain(call, WEIR_FAILED, call->code);
}

static bool may_retry(const struct call *call)
{
    return call->queue && call->state.retries < call->queue->terms.retries &&
           !worker_slot_was_interrupted(call->worker->slot, call->id);
}

static bool earns_retry(const struct call *call)
{
    if (!may_retry(call))
        return false;
    return call->status == WEIR_CRASHED ||
           (call->status == WEIR_FAILED && call->queue->terms.retry_failures);
}

// What a command printed before its last attempt ran out of time is worth having. A function has
// nothing to show, and is not over until its worker is.
RARE static bool finish_timed_out(struct call *call)
{
    const struct segment *segment = &call->worker->segment;
    struct task *task = task_at(segment, call->id);
    union task_state state = task_state(task, call->id);
    if (state.word != task_next(call->state, TASK_ENDING, call->worker->id, WEIR_TIMED_OUT).word ||
        !call->queue || !call->queue->terms.is_command || may_retry(call))
        return false;

    task->code = 0;
    call->status = WEIR_TIMED_OUT;
    return task_finish(segment, call->client, call->id, state, WEIR_TIMED_OUT);
}

enum call_end call_finish(struct call *call)
{
    const struct segment *segment = &call->worker->segment;
    weir_task id = call->id;
    worker_slot_count_task(call->worker->slot);

    if (earns_retry(call)) {
        block_give(segment, call->output_block, id);
        return task_hand_back(segment, id, call->state, true) ? CALL_OVER : CALL_LOST;
    }

    struct task *task = task_at(segment, id);
    task->code = call->code;
    task->output_size = call->output_size;
    task->output_block = call->output_block;
    task->output_offset = call->output_offset;
    task->output_kind = call->output_kind;
    if (!call->output_block)
        memcpy(task->bytes + call->output_offset, call->output, call->output_size);

    FAULT_POINT(output_written);
    if (task_finish(segment, call->client, id, call->state, call->status))
        return CALL_OVER;
    return finish_timed_out(call) ? CALL_LAST : CALL_LOST;
}
