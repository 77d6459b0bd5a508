// What `weir tasks` lists.
#include "base/error.h"
#include "scheduler/detached.h"
#include "scheduler/memory.h"
#include "scheduler/pool.h"
#include "scheduler/report.h"
#include "scheduler/tasks.h"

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
    const struct queue_entry *queue = finished ? NULL : tasks_queue(id);
    (client == CLIENT_POOL ? detached_label : describe_task)(id, &label);
    int64_t submitted_ns = past_ns(task->submitted_ns);

    json_array_append_new(
        listed_tasks,
        json_pack("{s:o, s:o, s:s, s:o, s:o, s:o, s:i, s:b, s:f}", "id", json_id(id), "priority",
                  queue ? json_integer(key_of(queue->channel)->priority) : json_null(), "state",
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
    FOR_EACH_LIVE(client, control->clients)
        memory_visit_tasks(client, list_task);
    return listed_tasks;
}
