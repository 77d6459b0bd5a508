// Detached tasks lie in the pool's memory, which the scheduler may reuse whenever one expires. So a
// handle reads a result by copying it, and believes the copy if the task is still there afterwards.
#include "client/detached.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "client/await.h"
#include "shm/block.h"

struct copy {
    weir_task id; // first, so that a pointer to it is the key in the handle's tree
    weir_result result;
    char message[MESSAGE_SIZE];
    _Alignas(PAYLOAD_ALIGNMENT) unsigned char data[];
};

int detached_check(const struct segment *segment, weir_task id)
{
    client_id owner;
    if (!block_page_owner(segment, task_cell(id) / UNIT_CELLS, &owner) ||
        task_state(task_at(segment, id), id).phase <= TASK_DRAFT)
        return task_error_stale(id);
    if (owner != CLIENT_POOL)
        return error_set(WEIR_ESTALE,
                         "task %" PRIu64 " is not detached, so only the handle that "
                         "submitted it has its result, until it releases it",
                         id);
    return 0;
}

static int compare_ids(const void *one, const void *other)
{
    weir_task a = *(const weir_task *)one;
    weir_task b = *(const weir_task *)other;
    return COMPARE_NUMBERS(a, b);
}

static struct copy *find_copy(const weir_pool *pool, weir_task id)
{
    struct copy **found = tfind(&id, &pool->copies, compare_ids);
    return found ? *found : NULL;
}

static int make_copy(weir_pool *pool, weir_task id)
{
    const struct segment *segment = &pool->connection.segment;
    const struct task *task = task_at(segment, id);
    union task_state state = task_state(task, id);

    weir_result result;
    task_result(segment, id, state, &result);
    struct copy *copy = calloc(1, sizeof *copy + result.size + result.stderr_size);
    if (!copy)
        return error_system("cannot copy a result of %s", units_size(result.size).text);

    memcpy(mempcpy(copy->data, result.data, result.size), result.stderr_data, result.stderr_size);
    memccpy(copy->message, result.message, '\0', sizeof copy->message - 1);
    atomic_thread_fence(memory_order_acquire);
    if (state.phase != TASK_FINISHED || task_state(task, id).word != state.word) {
        free(copy);
        return task_error_stale(id);
    }

    copy->id = id;
    copy->result = result;
    copy->result.data = copy->data;
    copy->result.stderr_data = copy->data + result.size;
    copy->result.message = copy->message;
    if (tsearch(copy, &pool->copies, compare_ids))
        return 0;

    free(copy);
    return error_system("cannot keep a copy of a result");
}

static int read_copy(weir_pool *pool, weir_task id, bool make, weir_result *result)
{
    pool_relock(pool);
    int error = find_copy(pool, id) ? 0 : make ? make_copy(pool, id) : WEIR_ENOENT;
    if (!error)
        *result = find_copy(pool, id)->result;
    pool_unlock(pool);
    return error;
}

int detached_wait(weir_pool *pool, weir_task id, int64_t timeout_ns, weir_result *result)
{
    if (read_copy(pool, id, false, result) == 0)
        return 0;

    int error = detached_check(&pool->connection.segment, id);
    error = error ?: task_await(pool, id, timeout_ns);
    return error ?: read_copy(pool, id, true, result);
}

int detached_release(weir_pool *pool, weir_task id)
{
    struct copy *copy = find_copy(pool, id);
    if (!copy)
        return detached_check(&pool->connection.segment, id);

    tdelete(copy, &pool->copies, compare_ids);
    free(copy);
    return 0;
}

void detached_release_all(weir_pool *pool)
{
    tdestroy(pool->copies, free);
}

static int open_log(const weir_pool *pool, weir_task id, bool older)
{
    char path[PATH_MAX + sizeof(struct log_name)];
    snprintf(path, sizeof path, "%s/%s", pool->connection.segment.control->folder,
             folder_task_log(id, older).text);
    return open(path, O_RDONLY | O_CLOEXEC);
}

static bool copy_file(int from, int to)
{
    char buffer[16 * KIB];
    ssize_t size = 0;
    while (from >= 0 && (size = read(from, buffer, sizeof buffer)) > 0)
        if (!file_write(to, buffer, size))
            return false;
    return size == 0;
}

int weir_logs(weir_pool *pool, weir_task task, int fd)
{
    int error = connection_check_owner(&pool->connection);
    error = error ?: detached_check(&pool->connection.segment, task);
    if (error)
        return error;

    // The newer file may become the older one between these two calls.
    int newer = open_log(pool, task, false);
    int older = open_log(pool, task, true);
    if (file_is_same(newer, older))
        file_close(&older);

    error = copy_file(older, fd) && copy_file(newer, fd) ? 0 : error_system("cannot copy the log");
    file_close(&older);
    file_close(&newer);
    return error;
}
