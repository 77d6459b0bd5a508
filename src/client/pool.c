// Connecting to a pool, and what an operator asks of one.
#include <stdlib.h>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "client/handle.h"

int weir_connect(const char *name, weir_pool **result)
{
    *result = NULL;
    weir_pool *pool = calloc(1, sizeof *pool);
    if (!pool)
        return error_system("cannot allocate a handle");

    struct connection *connection = &pool->connection;
    int error = connection_open(connection, name);
    if (!error && (error = roster_open(&pool->roster, &connection->segment, connection->client)))
        connection_close(connection);
    if (error) {
        free(pool);
        return error;
    }

    // It is held for a few dozen instructions at a time, so spin before sleeping.
    pool->lock = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
    list_init(&pool->copies);
    inbox_open(&pool->inbox, connection->client);
    *result = pool;
    return 0;
}

void weir_disconnect(weir_pool *pool)
{
    if (!pool)
        return;
    if (pool->is_private)
        weir_stop(pool, false);

    for (size_t i = 0; i < COUNT_OF(pool->queues); i++)
        free(pool->queues[i]);
    detached_release_all(pool);
    inbox_close(&pool->inbox);
    roster_close(&pool->roster);
    connection_close(&pool->connection);
    free(pool);
}

const char *weir_pool_name(const weir_pool *pool)
{
    return pool->connection.pool_name;
}

static int ask_by_name(weir_pool *pool, struct request *request, const char *name,
                       struct fds *received)
{
    if (!name || !*name || !text_is_utf8(name) ||
        !text_copy(request->name, sizeof request->name, name))
        return error_set(WEIR_EINVAL, "a name must be 1 to %d bytes of UTF-8", CLASS_NAME_SIZE - 1);
    return connection_ask(&pool->connection, request, NULL, NULL, received);
}

int weir_set_cap(weir_pool *pool, const char *class_name, int cap)
{
    struct request request = {.kind = REQUEST_SET_CAP, .number = cap};
    return ask_by_name(pool, &request, class_name, NULL);
}

int weir_report(weir_pool *pool, const char *subject, char **json)
{
    *json = NULL;

    struct fds fds;
    int error = ask_by_name(pool, &(struct request){.kind = REQUEST_REPORT}, subject, &fds);
    if (error)
        return error;

    size_t size;
    *json = file_load(fds.at[0], SIZE_MAX, &size);
    fds_close(&fds);
    return *json ? 0 : error_system("cannot read the report");
}

int weir_stop(weir_pool *pool, bool drain)
{
    struct request request = {.kind = REQUEST_STOP, .number = drain};
    int error = connection_ask(&pool->connection, &request, NULL, NULL, NULL);
    if (!error)
        connection_await_end(&pool->connection);
    return error;
}
