// Waiting for one task, by its id.
#include "base/error.h"
#include "client/handle.h"

struct awaited {
    const struct task *task;
    weir_task id;
};

static bool has_ended(void *context)
{
    const struct awaited *awaited = context;
    enum task_phase phase = task_state(awaited->task, awaited->id).phase;
    return phase == TASK_FINISHED || phase <= TASK_DRAFT;
}

RARE int task_await(weir_pool *pool, weir_task id, int64_t timeout_ns)
{
    struct task *task = task_at(&pool->connection.segment, id);
    struct waiting waiting = {&task->bell, has_ended, &(struct awaited){task, id}, id};
    return connection_wait(&pool->connection, &waiting, timeout_ns);
}

static int collect(weir_pool *pool, weir_task id, weir_result *result)
{
    struct note *note = roster_find(&pool->roster, id);
    union task_state state = task_state(task_at(&pool->connection.segment, id), id);
    if (note && note->is_draft)
        return error_set(WEIR_EINVAL, "the task is reserved; weir_commit() submits it");
    if (!note || state.phase != TASK_FINISHED)
        return task_error_stale(id);

    roster_mark_collected(&pool->roster, note);
    inbox_hand_out(pool, id, state, result);
    return 0;
}

BUSY_PATH int weir_wait(weir_pool *pool, weir_task id, int64_t timeout_ns, weir_result *result)
{
    int error = pool_lock(pool);
    if (error)
        return error;
    if (!roster_find(&pool->roster, id)) {
        pool_unlock(pool);
        return detached_wait(pool, id, timeout_ns, result);
    }

    const struct task *task = task_at(&pool->connection.segment, id);
    if (!has_ended(&(struct awaited){task, id})) {
        cadence_want(&pool->inbox.cadence, task->submitted_ns);
        error = task_await(pool, id, inbox_let_gather(pool, timeout_ns));
        pool_relock(pool);
    }

    error = error ?: collect(pool, id, result);
    pool_unlock(pool);
    return error;
}
