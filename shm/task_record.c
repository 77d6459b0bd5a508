#include "shm/task_record.h"

#include "base/clock.h"

void task_record_attempt(const struct segment *segment, weir_task id, int64_t started_ns,
                         uint32_t node)
{
    task_annex(segment, id)->record = (struct task_record){id, started_ns, clock_now_ns(), node};
}

void task_record_end(const struct segment *segment, weir_task id)
{
    struct task_record last = task_record_read(segment, id);
    task_record_attempt(segment, id, last.started_ns, last.node);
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
