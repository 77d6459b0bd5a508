#include "shm/task_record.h"

#include "base/clock.h"
#include "base/text.h"
#include "shm/gateway_slot.h"
#include "shm/hardware.h"
#include "shm/samples.h"
#include "shm/worker_slot.h"

struct task_record task_record_of_worker(const struct segment *segment, worker_id worker,
                                         int64_t now_ns)
{
    const struct worker_slot *slot = &segment->shared->worker_slots[worker];
    struct hardware hardware;
    hardware_of_lease(segment->control, worker, &hardware);

    struct task_record record = {
        .task = slot->task,
        .started_ns = MIN(MAX(slot->started_ns, LONG_AGO_NS), now_ns),
        .usage.run_ns = worker_slot_run_ns(segment, worker, now_ns),
        .hardware = hardware_enter(segment, &hardware),
    };
    if (samples_are_of_attempt(slot)) {
        record.usage.cpu_ns = slot->samples.cpu_ns;
        record.usage.peak_size = slot->samples.peak_size;
    }
    return record;
}

void task_record_attempt(const struct segment *segment, weir_task id, struct task_record record)
{
    record.task = id;
    record.ended_ns = clock_now_ns();
    task_annex(segment, id)->record = record;
}

void task_record_own_attempt(const struct segment *segment, weir_task id, worker_id worker,
                             bool has_begun)
{
    task_record_attempt(segment, id,
                        has_begun ? task_record_of_worker(segment, worker, clock_now_ns())
                                  : (struct task_record){0});
}

void task_record_end(const struct segment *segment, weir_task id)
{
    task_record_attempt(segment, id, task_record_read(segment, id));
}

void task_record_describe(const struct segment *segment, const struct task_record *record,
                          struct attempt *attempt)
{
    attempt->started_ns = record->started_ns;
    attempt->ended_ns = record->ended_ns;
    attempt->usage = record->usage;
    hardware_find(segment, record->hardware, &attempt->hardware);

    if (record->task && record->node == THIS_NODE)
        text_copy(attempt->node, NODE_NAME_SIZE, segment->control->membership.node);
    else if (!record->task || !gateway_slot_name_node(segment, record->node, attempt->node))
        attempt->node[0] = '\0';
}

struct task_record task_record_read(const struct segment *segment, weir_task id)
{
    struct task_record record = task_annex(segment, id)->record;
    return record.task == id ? record : (struct task_record){0};
}

struct task_log task_record_log(const struct segment *segment, weir_task id, union task_state state)
{
    return (struct task_log){
        .folder = segment->control->log_folder,
        .task = task_public_id(segment, id),
        .attempt = state.retries + 1,
        .size_max = segment->control->log_size,
        .is_durable = segment->control->journal.is_on,
        .summary = &task_annex(segment, id)->log,
    };
}
