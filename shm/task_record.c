#include "shm/task_record.h"

#include "base/clock.h"

void task_record_attempt(const struct segment *segment, weir_task id, int64_t started_ns,
                         uint32_t node)
{
    segment->records[task_cell(id)] = (struct task_record){id, started_ns, clock_now_ns(), node};
}

void task_record_end(const struct segment *segment, weir_task id)
{
    struct task_record last = task_record_read(segment, id);
    task_record_attempt(segment, id, last.started_ns, last.node);
}

struct task_record task_record_read(const struct segment *segment, weir_task id)
{
    struct task_record record = segment->records[task_cell(id)];
    return record.task == id ? record : (struct task_record){0};
}
