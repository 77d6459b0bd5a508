#include "scheduler/requests.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "base/error.h"
#include "base/fault.h"
#include "base/file.h"
#include "base/process.h"
#include "base/text.h"
#include "scheduler/catalog.h"
#include "scheduler/classes.h"
#include "scheduler/clients.h"
#include "scheduler/detached.h"
#include "scheduler/events.h"
#include "scheduler/groups.h"
#include "scheduler/leases.h"
#include "scheduler/log.h"
#include "scheduler/memory.h"
#include "scheduler/pool.h"
#include "scheduler/report.h"
#include "scheduler/spills.h"
#include "scheduler/tasks.h"
#include "scheduler/totals.h"
#include "scheduler/why.h"
#include "scheduler/workers.h"
#include "shm/worker_slot.h"

struct exchange {
    uint16_t peer; // a client or a worker
    struct request request;
    struct fds received; // a handler removes those that it keeps
    uint64_t value;
    struct fds lent; // sent with the reply, and not closed
    int given;       // the same, but closed; or -1
};

static int hello_worker(struct exchange *exchange)
{
    exchange->value = exchange->peer;
    exchange->lent = (struct fds){
        1 + DOORBELLS, {setup->segment_fd, segment->doorbells[0], segment->doorbells[1]}};
    return 0;
}

static int hello_client(struct exchange *exchange)
{
    return clients_greet(exchange->peer, &exchange->received) ?: hello_worker(exchange);
}

static int open_queue(struct exchange *exchange)
{
    queue_id queue;
    int error = catalog_open_queue(exchange->peer, &exchange->request, &exchange->received, &queue);
    exchange->value = error ? 0 : queue;
    return error;
}

// The queue that the request is about, or 0 if that is not one of the client's.
static queue_id own_queue(const struct exchange *exchange)
{
    queue_id queue = exchange->request.subject % QUEUES_MAX;
    return control->queues.at[queue].live && control->queues.at[queue].client == exchange->peer
               ? queue
               : 0;
}

static int copy_queue(struct exchange *exchange)
{
    queue_id copy = 0;
    int error = own_queue(exchange)
                    ? catalog_copy_queue(own_queue(exchange), exchange->request.serial,
                                         (int)exchange->request.number, &copy)
                    : error_set(WEIR_ENOENT, "the queue has been closed");
    exchange->value = copy;
    return error;
}

static int finish_queue(struct exchange *exchange)
{
    if (own_queue(exchange))
        catalog_set_phase(own_queue(exchange), QUEUE_CLOSING);
    pool_stir();
    return 0;
}

static int close_queue(struct exchange *exchange)
{
    if (own_queue(exchange))
        catalog_close_queue(own_queue(exchange));
    return 0;
}

static int open_group(struct exchange *exchange)
{
    return groups_open(exchange->peer, &exchange->request, exchange->received.at[0],
                       &exchange->value);
}

static int remove_group(struct exchange *exchange)
{
    groups_remove(exchange->request.subject);
    return 0;
}

static int grow_for_client(struct exchange *exchange)
{
    return memory_grow(exchange->peer, (uint64_t)exchange->request.number % SIZE_CLASSES,
                       MEMORY_FOR_SUBMISSION);
}

static int grow_for_worker(struct exchange *exchange)
{
    client_id client;
    weir_task id = worker_slot_task(segment, exchange->peer);
    if (!id || !tasks_owner(id, &client))
        return error_set(WEIR_EINVAL, "the worker has no task");
    return memory_grow(client, (uint64_t)exchange->request.number % SIZE_CLASSES,
                       MEMORY_FOR_RESULT);
}

static int grow_for_gateway(struct exchange *exchange)
{
    client_id client;
    if (tasks_locate(exchange->request.subject, &client).phase != TASK_SPILLED)
        return error_set(WEIR_EINVAL, "the gateway does not have the task");
    return memory_grow(client, (uint64_t)exchange->request.number % SIZE_CLASSES,
                       MEMORY_FOR_RESULT);
}

static int set_permits(struct exchange *exchange)
{
    return spills_set_permits(&exchange->request, &exchange->value);
}

static int set_placed(struct exchange *exchange)
{
    return spills_set_placed(&exchange->request);
}

static int set_actor_deaths(struct exchange *exchange)
{
    return spills_set_actor_deaths(&exchange->request);
}

static int review(struct exchange *exchange)
{
    tasks_review(exchange->request.subject);
    return 0;
}

static int set_poll_fd(struct exchange *exchange)
{
    return clients_set_poll_fd(exchange->peer, &exchange->received);
}

static int detach(struct exchange *exchange)
{
    return detached_submit(exchange->peer, exchange->request.serial, exchange->request.subject,
                           &exchange->value);
}

static int cancel(struct exchange *exchange)
{
    pool_stir();
    return tasks_cancel(exchange->request.subject);
}

static int withdraw(struct exchange *exchange)
{
    return tasks_withdraw(exchange->request.subject);
}

static int trace(struct exchange *exchange)
{
    clients_trace(exchange->peer);
    return 0;
}

static int send_signal(struct exchange *exchange)
{
    return tasks_signal(exchange->request.subject, exchange->request.number);
}

static int set_cap(struct exchange *exchange)
{
    return classes_set_cap(exchange->request.name, exchange->request.number);
}

static int set_priority(struct exchange *exchange)
{
    return tasks_set_priority(exchange->request.subject, (int)exchange->request.number);
}

static int set_resources(struct exchange *exchange)
{
    return totals_set(exchange->request.needs);
}

static int give_file(struct exchange *exchange, const void *bytes, size_t size)
{
    exchange->given = file_seal("weir-answer", bytes, size);
    exchange->lent = (struct fds){exchange->given >= 0, {exchange->given}};
    return exchange->given >= 0 ? 0 : error_system("cannot write the answer");
}

static int why(struct exchange *exchange)
{
    struct task_report report = {0};
    return why_task(exchange->request.subject, &report)
               ?: give_file(exchange, &report, sizeof report);
}

static int report(struct exchange *exchange)
{
    char *json = NULL;
    int error =
        report_write(exchange->request.name, &json) ?: give_file(exchange, json, strlen(json));
    free(json);
    return error;
}

static int stop(struct exchange *exchange)
{
    pool_stop(exchange->request.number != 0);
    return 0;
}

static int describe(struct exchange *exchange)
{
    const struct queue_entry *queue = &control->queues.at[exchange->request.subject % QUEUES_MAX];
    runtime_env_id runtime_env = exchange->request.subject
                                     ? queue->runtime_env
                                     : control->workers.at[exchange->peer].runtime_env;
    if ((exchange->request.subject && !queue->live) || runtime_env >= RUNTIME_ENVS_MAX ||
        !control->runtime_envs.at[runtime_env].live)
        return error_set(WEIR_ENOENT, "the queue has been closed");

    struct fds *lent = &exchange->lent;
    for (int i = 0; exchange->request.subject && i < 3 && queue->streams[i] >= 0; i++)
        lent->at[lent->count++] = queue->streams[i];
    lent->at[lent->count++] = control->runtime_envs.at[runtime_env].fd;
    return 0;
}

struct route {
    int (*handle)(struct exchange *exchange);
    unsigned fd_counts; // a bit for each number of descriptors that may come with it
};

enum { NO_FD = 1 << 0, ONE_FD = 1 << 1, FOUR_FDS = 1 << 4 };

static const struct route client_routes[REQUEST_KINDS] = {
    [REQUEST_HELLO] = {hello_client, ONE_FD},
    [REQUEST_OPEN_QUEUE] = {open_queue, ONE_FD | FOUR_FDS},
    [REQUEST_COPY_QUEUE] = {copy_queue, NO_FD},
    [REQUEST_FINISH_QUEUE] = {finish_queue, NO_FD},
    [REQUEST_CLOSE_QUEUE] = {close_queue, NO_FD},
    [REQUEST_OPEN_GROUP] = {open_group, ONE_FD},
    [REQUEST_REMOVE_GROUP] = {remove_group, NO_FD},
    [REQUEST_GROW] = {grow_for_client, NO_FD},
    [REQUEST_POLL] = {set_poll_fd, ONE_FD},
    [REQUEST_DETACH] = {detach, NO_FD},
    [REQUEST_CANCEL] = {cancel, NO_FD},
    [REQUEST_WITHDRAW] = {withdraw, NO_FD},
    [REQUEST_TRACE] = {trace, NO_FD},
    [REQUEST_SIGNAL] = {send_signal, NO_FD},
    [REQUEST_SET_PRIORITY] = {set_priority, NO_FD},
    [REQUEST_TASK_INFO] = {why, NO_FD},
    [REQUEST_SET_CAP] = {set_cap, NO_FD},
    [REQUEST_SET_RESOURCES] = {set_resources, NO_FD},
    [REQUEST_REPORT] = {report, NO_FD},
    [REQUEST_STOP] = {stop, NO_FD},
};

static const struct route greeting_routes[REQUEST_KINDS] = {
    [REQUEST_HELLO] = {hello_client, ONE_FD},
};

static const struct route worker_routes[REQUEST_KINDS] = {
    [REQUEST_HELLO] = {hello_worker, NO_FD},
    [REQUEST_GROW] = {grow_for_worker, NO_FD},
    [REQUEST_DESCRIBE] = {describe, NO_FD},
};

static const struct route gateway_routes[REQUEST_KINDS] = {
    [REQUEST_GROW] = {grow_for_gateway, NO_FD}, [REQUEST_DESCRIBE] = {describe, NO_FD},
    [REQUEST_SET_QUOTA] = {set_permits, NO_FD}, [REQUEST_DELEGATE] = {set_permits, NO_FD},
    [REQUEST_PLACED] = {set_placed, NO_FD},     [REQUEST_ACTOR_DEATHS] = {set_actor_deaths, NO_FD},
    [REQUEST_REVIEW] = {review, NO_FD},
};

enum outcome { SERVED, HUNG_UP, MISBEHAVED };

static int check(const struct exchange *exchange, ssize_t size, const struct route *routes)
{
    int error = wire_check_request(&exchange->request, size);
    if (!error && !(routes[exchange->request.kind].fd_counts & 1U << exchange->received.count))
        return error_set(WEIR_EINVAL, "a request of kind %u with %d descriptors, out of turn",
                         exchange->request.kind, exchange->received.count);
    return error;
}

static int handle(struct exchange *exchange, const struct route *route)
{
    int error = route->handle(exchange);

    // A lower cap or total must have reached the workers by the time that the caller hears of it.
    if (!error)
        leases_schedule();

    FAULT_POINT(request_handled);
    return error;
}

static enum outcome serve(int socket, uint16_t peer, const struct route *routes)
{
    struct exchange exchange = {.peer = peer, .given = -1};
    ssize_t size = wire_receive(socket, &exchange.request, sizeof exchange.request,
                                &exchange.received, MSG_PEEK | MSG_DONTWAIT);
    if (size < 0 && errno == EAGAIN)
        return SERVED;
    if (size == 0 || (size < 0 && errno != EMFILE)) {
        fds_close(&exchange.received);
        return HUNG_UP;
    }
    FAULT_POINT(request_read);

    int fault = size < 0 ? 0 : check(&exchange, size, routes);
    struct reply reply = {.version = LAYOUT_VERSION, .serial = fault ? 0 : exchange.request.serial};
    reply.error = size < 0 ? error_out_of_descriptors()
                           : fault ?: handle(&exchange, &routes[exchange.request.kind]);
    reply.value = exchange.value;
    if (reply.error)
        text_copy(reply.detail, sizeof reply.detail, error_detail());

    bool sent = wire_send(socket, &reply, sizeof reply, &exchange.lent, MSG_DONTWAIT);
    bool hung_up = !sent && (errno == EPIPE || errno == ECONNRESET);
    if (!sent && !fault)
        error_describe_errno("cannot reply to it");
    FAULT_POINT(request_answered);

    recv(socket, NULL, 0, MSG_DONTWAIT);
    fds_close(&exchange.received);
    file_close(&exchange.given);
    return fault ? MISBEHAVED : hung_up ? HUNG_UP : sent ? SERVED : MISBEHAVED;
}

void requests_serve_client(client_id client)
{
    const struct client_entry *entry = &control->clients.at[client];
    enum outcome outcome = serve(entry->socket, client,
                                 entry->phase == CLIENT_GREETING ? greeting_routes : client_routes);
    if (outcome != SERVED)
        clients_cut_off(client, outcome == MISBEHAVED ? error_detail() : NULL);
}

void requests_serve_worker(worker_id worker)
{
    const struct worker_entry *entry = &control->workers.at[worker];
    enum outcome outcome = serve(entry->socket, worker, worker_routes);
    if (outcome != SERVED)
        events_forget(entry->socket);

    if (outcome == MISBEHAVED) {
        log_line("cut off worker %d: %s", entry->pid, error_detail());
        workers_terminate(worker);
    }
}

void requests_serve_gateway(uint16_t unused)
{
    enum outcome outcome = serve(control->gateway.socket, unused, gateway_routes);
    if (outcome != SERVED)
        events_forget(control->gateway.socket);
    if (outcome == MISBEHAVED) {
        log_line("cut off the gateway: %s", error_detail());
        process_signal(control->gateway.pidfd, SIGKILL);
    }
}
