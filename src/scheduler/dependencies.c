#include "scheduler/dependencies.h"

#include <stdlib.h>

#include "base/list.h"
#include "scheduler/pool.h"
#include "scheduler/tasks.h"
#include "shm/preamble.h"

struct edge {
    weir_task needed;
    struct dependent *dependent;
    struct list in_waiters; // while `needed` is unfinished
};

// It lasts until its task has finished, since a retry reads the results too.
struct dependent {
    weir_task id;
    queue_id queue;
    weir_task failed;
    size_t awaited_count;
    size_t edge_count;
    struct list in_all;
    struct edge edges[];
};

static struct node {
    struct dependent *dependent;
    struct list waiters;
    uint32_t needed_count;
} * nodes; // by cell

static struct list all = {&all, &all};
static uint32_t waiting_counts[QUEUES_MAX];

bool dependencies_start(void)
{
    nodes = calloc(segment->cell_count, sizeof *nodes);
    return nodes != NULL;
}

static void set_awaited_count(struct dependent *dependent, size_t count)
{
    waiting_counts[dependent->queue] += (count > 0) - (dependent->awaited_count > 0);
    dependent->awaited_count = count;
}

// A change of priority is a change of queue.
static void move(struct dependent *dependent, queue_id queue)
{
    waiting_counts[dependent->queue] -= dependent->awaited_count > 0;
    waiting_counts[queue] += dependent->awaited_count > 0;
    dependent->queue = queue;
}

static void forget(struct dependent *dependent)
{
    for (struct edge *edge = dependent->edges; edge < dependent->edges + dependent->edge_count;
         edge++) {
        list_remove(&edge->in_waiters);
        nodes[task_cell(edge->needed)].needed_count--;
    }

    set_awaited_count(dependent, 0);
    nodes[task_cell(dependent->id)].dependent = NULL;
    list_remove(&dependent->in_all);
    free(dependent);
}

// Returns false if the dependency is unfinished.
static bool judge(struct edge *edge)
{
    union task_state state = tasks_state(edge->needed);
    if (task_is_unfinished(state))
        return false;

    if (state.phase != TASK_FINISHED || state.status != WEIR_DONE)
        edge->dependent->failed = edge->needed;
    return true;
}

static void add_edge(struct dependent *dependent, weir_task needed)
{
    if (!segment_has_cell(segment, task_cell(needed))) {
        dependent->failed = needed ?: dependent->id;
        return;
    }

    struct node *node = &nodes[task_cell(needed)];
    struct edge *edge = &dependent->edges[dependent->edge_count++];
    *edge = (struct edge){.needed = needed, .dependent = dependent};
    node->needed_count++;
    if (judge(edge))
        return;

    // The watch is set before the second look, so either we see the finish or its worker sees us.
    task_watch(segment, needed, true);
    if (judge(edge))
        return;

    if (!node->waiters.next)
        list_init(&node->waiters);
    list_append(&node->waiters, &edge->in_waiters);
    set_awaited_count(dependent, dependent->awaited_count + 1);
}

void dependencies_enter(weir_task id)
{
    struct node *node = &nodes[task_cell(id)];
    const struct task *task = task_at(segment, id);
    uint32_t size = task->preamble_size;
    if (node->dependent && node->dependent->id != id)
        forget(node->dependent);
    if (node->dependent)
        move(node->dependent, task->queue % QUEUES_MAX);
    if (node->dependent || size == 0)
        return;

    const unsigned char *preamble = task_input(segment, id, size, 0);
    size_t count = preamble ? preamble_dependency_count(preamble, size) : 0;
    if (count == 0)
        return;

    struct dependent *dependent = calloc(1, sizeof *dependent + count * sizeof(struct edge));
    if (!dependent)
        abort();

    dependent->id = id;
    dependent->queue = task->queue % QUEUES_MAX;
    node->dependent = dependent;
    list_append(&all, &dependent->in_all);
    task_watch(segment, id, true);
    for (size_t i = 0; i < count; i++)
        add_edge(dependent, preamble_dependency(preamble, i));
}

weir_task dependencies_awaited(weir_task id, weir_task *failed)
{
    const struct dependent *dependent = nodes[task_cell(id)].dependent;
    bool known = dependent && dependent->id == id;
    *failed = known ? dependent->failed : 0;
    if (!known || *failed || dependent->awaited_count == 0)
        return 0;

    // From the end, which is the likeliest to be unfinished.
    const struct edge *edge = &dependent->edges[dependent->edge_count - 1];
    while (!edge->in_waiters.next)
        edge--;
    return edge->needed;
}

void dependencies_completion(cell_id cell)
{
    struct node *node = &nodes[cell];
    if (node->dependent && !task_is_unfinished(tasks_state(node->dependent->id)))
        forget(node->dependent);

    // Those that wait for an earlier task in this cell come first.
    while (node->waiters.next && !list_is_empty(&node->waiters)) {
        struct edge *edge = LIST_OWNER(node->waiters.next, struct edge, in_waiters);
        if (!judge(edge))
            return;

        struct dependent *dependent = edge->dependent;
        list_remove(&edge->in_waiters);
        set_awaited_count(dependent, dependent->awaited_count - 1);
        if (dependent->awaited_count == 0 || dependent->failed)
            tasks_review(dependent->id);
    }

    if (!node->dependent)
        task_watch(segment, cell, false);
}

bool dependencies_need(weir_task id)
{
    return nodes[task_cell(id)].needed_count > 0;
}

bool dependencies_sweep(void)
{
    FOR_EACH_SAFELY(struct dependent, dependent, &all, in_all)
        if (!task_is_unfinished(tasks_state(dependent->id)))
            forget(dependent);
    return !list_is_empty(&all);
}

uint32_t dependencies_count_waiting(queue_id queue)
{
    return waiting_counts[queue];
}

void dependencies_visit_waiting(queue_id queue, bool (*visit)(weir_task id, void *context),
                                void *context)
{
    FOR_EACH(const struct dependent, dependent, &all, in_all)
        if (dependent->queue == queue && dependent->awaited_count > 0 &&
            !visit(dependent->id, context))
            return;
}
