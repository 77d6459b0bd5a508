#include "scheduler/report/tasks.h"

#include "scheduler/report/json.h"
#include "scheduler/state/channels.h"
#include "scheduler/state/clients.h"
#include "scheduler/state/memory.h"
#include "scheduler/tasks/label.h"
#include "scheduler/tasks/lookup.h"

// A report must not hold the scheduler up for long.
enum { TASKS_LISTED_MAX = 20000 };

static json_t *listed_tasks;

static void list_task(weir_task id, client_id client)
{
    const struct task *task = task_at(segment, id);
    union task_state state = task_state(task, id);
    bool running = task_is_with_worker(state, state.owner);
    bool finished = state.phase == TASK_FINISHED;
    if (state.phase <= TASK_DRAFT || (finished && client != CLIENT_POOL) ||
        (!running && json_array_size(listed_tasks) >= TASKS_LISTED_MAX))
        return;

    struct label label;
    const struct queue_entry *queue = finished ? NULL : lookup_queue(id);
    (client == CLIENT_POOL ? label_load : label_describe)(id, &label);
    int64_t submitted_ns = past_ns(task->submitted_ns);

    json_array_append_new(
        listed_tasks,
        json_pack("{s:o, s:o, s:s, s:o, s:o, s:o, s:i, s:b, s:f}", "id", json_id(id), "priority",
                  queue ? json_integer(channels_key(queue->channel)->priority) : json_null(),
                  "state",
                  finished                      ? status_name(state.status)
                  : running                     ? "running"
                  : state.phase == TASK_SPILLED ? "spilled"
                                                : "queued",
                  "class", json_text(label.class_name), "work", json_text(label.work), "code",
                  finished ? json_integer(task->code) : json_null(), "attempt",
                  (int)state.retries + 1, "detached", client == CLIENT_POOL, "age_seconds",
                  (double)(now_ns - submitted_ns) / SECOND_NS));
}

json_t *report_tasks(void)
{
    listed_tasks = json_array();
    memory_visit_tasks(CLIENT_POOL, list_task);
    FOR_EACH_CLIENT(client)
        memory_visit_tasks(client, list_task);
    return listed_tasks;
}
