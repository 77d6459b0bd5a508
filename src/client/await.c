#include "client/await.h"

struct awaited {
    const struct task *task;
    weir_task id;
};

static bool has_ended(void *context)
{
    const struct awaited *awaited = context;
    return task_has_ended(awaited->task, awaited->id);
}

int task_await(weir_pool *pool, weir_task id, int64_t timeout_ns)
{
    struct task *task = task_at(&pool->connection.segment, id);
    struct waiting waiting = {&task->eventcount, has_ended, &(struct awaited){task, id}, id};
    return connection_wait(&pool->connection, &waiting, timeout_ns);
}
