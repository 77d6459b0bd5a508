#include "scheduler/strays.h"

#include <stdlib.h>

#include "scheduler/dependencies.h"
#include "scheduler/memory.h"
#include "scheduler/pool.h"
#include "scheduler/returns.h"
#include "scheduler/settle.h"
#include "scheduler/tasks.h"
#include "shm/completions.h"
#include "shm/eventcount.h"

enum { COMPLETIONS_AT_ONCE_MAX = 4096 };

static struct completion_reader reader;

bool strays_read_completions(void)
{
    for (int count = 0; count < COMPLETIONS_AT_ONCE_MAX; count++) {
        cell_id cell = completions_next(&reader);
        if (!cell)
            return true;
        if (!segment_has_cell(segment, cell))
            continue;

        dependencies_completion(cell);
        tasks_review(task_in_cell(segment, cell));
    }
    return false;
}

static struct stray {
    int64_t submitted_ns;
    weir_task id;
} * strays;
static size_t stray_count;

static void gather_stray(weir_task id, client_id client)
{
    struct task *task = task_at(segment, id);
    union task_state state = task_state(task, id);

    // The last scheduler may have finished it and died before it said so. The task itself does not
    // tell, and a second completion is harmless.
    if (state.phase == TASK_FINISHED && client != CLIENT_POOL)
        task_announce(segment, client, id, task->input_block);
    else if (state.phase == TASK_FINISHED)
        eventcount_notify(&task->eventcount);
    else if (state.phase != TASK_DRAFT)
        dependencies_enter(id);

    bool stray = state.phase == TASK_HELD ||
                 (state.phase == TASK_FINISHED && client == CLIENT_POOL) ||
                 (state.phase == TASK_QUEUED && state.owner >= QUEUES_MAX);
    if (stray)
        strays[stray_count++] = (struct stray){task->submitted_ns, id};
}

static int older_first(const void *one, const void *other)
{
    const struct stray *a = one;
    const struct stray *b = other;
    return (a->submitted_ns > b->submitted_ns) - (a->submitted_ns < b->submitted_ns);
}

static void gather(void (*visit)(weir_task id, client_id client))
{
    stray_count = 0;
    strays = calloc(memory_total_held_size() / CELL_SIZE + 1, sizeof *strays);
    if (!strays)
        abort();

    memory_visit_tasks(CLIENT_POOL, visit);
    FOR_EACH_LIVE(client, control->clients)
        memory_visit_tasks(client, visit);
    qsort(strays, stray_count, sizeof *strays, older_first);
}

void strays_start(void)
{
    reader = completions_reader(returns_allocator());
    gather(gather_stray);

    for (size_t i = 0; i < stray_count; i++) {
        struct task *task = task_at(segment, strays[i].id);
        union task_state state = task_state(task, strays[i].id);
        if (state.phase == TASK_QUEUED)
            task_swap(task, state, task_next(state, TASK_HELD, 0, state.status));
        tasks_review(strays[i].id);
    }
    free(strays);
}

static void gather_spilled(weir_task id, client_id client)
{
    (void)client;
    enum task_phase phase = tasks_state(id).phase;
    if (phase == TASK_SPILLED || phase == TASK_HELD || phase == TASK_FINISHED)
        strays[stray_count++] = (struct stray){task_at(segment, id)->submitted_ns, id};
}

void strays_settle_spilled(const char *cause)
{
    gather(gather_spilled);
    for (size_t i = 0; i < stray_count; i++)
        settle_spilled(strays[i].id, cause);
    free(strays);
}
