// A handle's results as they come in: from the completions, or after poll().
#include "client/inbox.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/file.h"
#include "client/nesting.h"
#include "shm/client_slot.h"

void inbox_open(struct inbox *inbox, const struct cell_allocator *allocator)
{
    *inbox =
        (struct inbox){.reader = completions_reader(allocator), .event_fd = -1, .epoll_fd = -1};
}

void inbox_close(struct inbox *inbox)
{
    file_close(&inbox->event_fd);
    file_close(&inbox->epoll_fd);
}

void inbox_hand_out(weir_pool *pool, weir_task id, union task_state state, weir_result *result)
{
    task_table_unpin(&pool->table, &pool->table.entries[task_cell(id)]);
    batching_count(&pool->inbox.batching, task_at(&pool->connection.segment, id)->submitted_ns);
    task_result(&pool->connection.segment, id, state, result);
}

int64_t inbox_let_gather(weir_pool *pool, int64_t timeout_ns)
{
    int64_t delay_ns = timeout_ns > 0
                           ? batching_delay_ns(&pool->inbox.batching, pool->table.uncollected_count,
                                               clock_now_ns())
                           : 0;
    pool_unlock(pool);

    // A task would be holding its CPU meanwhile.
    if (delay_ns == 0 || nesting_parent(&pool->connection.segment))
        return timeout_ns;

    connection_pause(&pool->connection, MIN(delay_ns, timeout_ns));
    return timeout_ns == WEIR_FOREVER ? timeout_ns : timeout_ns - delay_ns;
}

// The shared region first, since completions move from there to the reader.
static bool has_completions(const weir_pool *pool)
{
    return completions_posted(&pool->connection.segment, pool->connection.client) ||
           atomic_load(&pool->inbox.holds_completions);
}

struct collection {
    weir_pool *pool;
    weir_result *results;
    int max;
    int count;
};

BUSY_PATH static bool gather(void *context)
{
    struct collection *collection = context;
    weir_pool *pool = collection->pool;
    const struct segment *segment = &pool->connection.segment;
    if (!has_completions(pool))
        return false;

    // Set before any completion leaves the shared region, so that another thread always finds it
    // somewhere.
    pool_relock(pool);
    atomic_store(&pool->inbox.holds_completions, true);

    cell_id cell;
    while (collection->count < collection->max && (cell = completions_next(&pool->inbox.reader))) {
        weir_task id = task_in_cell(segment, cell);
        union task_state state = task_state(task_at(segment, id), id);
        struct task_entry *entry = task_table_find(&pool->table, id);
        if (entry && state.phase == TASK_FINISHED && task_table_mark_collected(&pool->table, entry))
            inbox_hand_out(pool, id, state, &collection->results[collection->count++]);
    }

    if (!completions_held(&pool->inbox.reader))
        atomic_store(&pool->inbox.holds_completions, false);
    pool_unlock(pool);
    return collection->count > 0;
}

// Makes the descriptor readable if there are completions, and arms it for the next if not.
static void rearm(weir_pool *pool)
{
    eventfd_t events;
    eventfd_read(pool->inbox.event_fd, &events);
    client_slot_arm(&pool->connection.segment.shared->client_slots[pool->connection.client]);
    if (has_completions(pool))
        eventfd_write(pool->inbox.event_fd, 1);
}

int weir_wait_any(weir_pool *pool, int64_t timeout_ns, weir_result *results, size_t max)
{
    struct connection *connection = &pool->connection;
    int error = connection_check_owner(connection);
    if (error)
        return error;
    if (max == 0)
        return error_set(WEIR_EINVAL, "there is room for no result: max is 0");

    if (timeout_ns > 0 && !atomic_load(&pool->inbox.holds_completions)) {
        pool_relock(pool);
        timeout_ns = inbox_let_gather(pool, timeout_ns);
    }

    struct collection collection = {pool, results, .max = (int)MIN(max, INT_MAX)};
    struct eventcount *eventcount =
        &connection->segment.shared->client_slots[connection->client].eventcount;
    error = connection_wait(connection,
                            &(struct waiting){eventcount, gather, &collection, AWAITS_ANY_TASK},
                            timeout_ns);
    if (error && error != WEIR_EAGAIN)
        return error;

    if (collection.count < collection.max && atomic_load(&pool->inbox.is_polled))
        rearm(pool);
    return collection.count;
}

// The descriptor is an epoll set, so that the end of the pool makes it readable too.
static int open_poll_fd(weir_pool *pool)
{
    struct inbox *inbox = &pool->inbox;
    inbox->event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    inbox->epoll_fd = epoll_create1(EPOLL_CLOEXEC);

    struct epoll_event readable = {.events = EPOLLIN};
    struct epoll_event hung_up = {.events = EPOLLRDHUP};
    if (inbox->event_fd < 0 || inbox->epoll_fd < 0 ||
        epoll_ctl(inbox->epoll_fd, EPOLL_CTL_ADD, inbox->event_fd, &readable) < 0 ||
        epoll_ctl(inbox->epoll_fd, EPOLL_CTL_ADD, pool->connection.link.socket, &hung_up) < 0)
        return error_system("cannot create a descriptor to poll");

    int error = connection_ask(&pool->connection, &(struct request){.kind = REQUEST_POLL},
                               &(struct fds){1, {inbox->event_fd}}, NULL, NULL);
    if (error)
        return error;

    atomic_store(&inbox->is_polled, true);
    rearm(pool);
    return 0;
}

int weir_poll_fd(weir_pool *pool)
{
    int error = pool_lock(pool);
    if (error)
        return error;

    error = atomic_load(&pool->inbox.is_polled) ? 0 : open_poll_fd(pool);
    if (error)
        inbox_close(&pool->inbox);
    pool_unlock(pool);
    return error ?: pool->inbox.epoll_fd;
}
