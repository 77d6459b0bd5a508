#include "scheduler/clients.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fault.h"
#include "base/file.h"
#include "base/process.h"
#include "base/text.h"
#include "scheduler/catalog.h"
#include "scheduler/dependencies.h"
#include "scheduler/events.h"
#include "scheduler/groups.h"
#include "scheduler/lending.h"
#include "scheduler/log.h"
#include "scheduler/memory.h"
#include "scheduler/pool.h"
#include "scheduler/requests.h"
#include "scheduler/tasks.h"
#include "shm/client_slot.h"
#include "shm/eventcount.h"

#define GREETING_NS (5 * SECOND_NS)

// Closed for a moment when descriptors run out, so that a caller can be told so.
static int spare_fd = -1;

static void vacate(client_id client)
{
    struct client_entry *entry = &control->clients.at[client];
    entry->live = false;
    events_close(&entry->socket);
    events_close(&entry->pidfd);
    events_close(&entry->poll_fd);
}

// Returns whether all is done that can be done without the client.
static bool clear_up(client_id client)
{
    if (tasks_any_running(client, 0))
        return false;

    // Until it has gone it may write to its lanes, which must not be another's by then.
    bool is_gone = control->clients.at[client].phase == CLIENT_GONE;
    FOR_EACH_LIVE(queue, control->queues) {
        if (control->queues.at[queue].client == client && is_gone)
            catalog_close_queue(queue);
        else if (control->queues.at[queue].client == client)
            catalog_set_phase(queue, QUEUE_SPENT);
    }

    if (is_gone) {
        memory_free_all(client);
        FAULT_POINT(client_swept);
        vacate(client);
    }
    return true;
}

static void update_tracing(void)
{
    bool is_traced = false;
    FOR_EACH_LIVE(client, control->clients)
        is_traced |= control->clients.at[client].traces &&
                     control->clients.at[client].phase == CLIENT_CONNECTED;
    if (control->is_traced != is_traced)
        control->is_traced = is_traced;
}

void clients_trace(client_id client)
{
    control->clients.at[client].traces = true;
    update_tracing();
}

static void dismiss(client_id client, enum client_phase phase)
{
    struct client_entry *entry = &control->clients.at[client];
    entry->phase = phase;
    FAULT_POINT(client_cut_off);

    events_forget(entry->socket);
    if (phase == CLIENT_GONE)
        events_forget(entry->pidfd);

    FOR_EACH_LIVE(queue, control->queues)
        if (control->queues.at[queue].client == client)
            catalog_unlist_lane(queue);
    tasks_cancel_waiting(client);
    dependencies_sweep();
    groups_remove_all(client);
    if (entry->traces)
        update_tracing();
    lending_touch();

    shutdown(entry->socket, SHUT_RDWR);
    eventcount_notify(&shared->client_slots[client].eventcount);
    if (!clear_up(client))
        pool_stir();
}

void clients_cut_off(client_id client, const char *reason)
{
    const struct client_entry *entry = &control->clients.at[client];
    if (reason) {
        log_line("cut off client %d: %s", entry->pid, reason);
        control->counters.clients_cut_off++;
    }

    if (entry->phase == CLIENT_GREETING)
        vacate(client);
    else if (entry->phase == CLIENT_CONNECTED)
        dismiss(client,
                !reason && shared->client_slots[client].left ? CLIENT_GONE : CLIENT_CUT_OFF);
}

static void on_death(client_id client)
{
    control->counters.clients_lost += !shared->client_slots[client].left;
    dismiss(client, CLIENT_GONE);
}

void clients_check(client_id client)
{
    const struct client_entry *entry = &control->clients.at[client];
    if (!entry->live || entry->phase != CLIENT_CONNECTED)
        return;

    lending_touch();
    if (shared->client_slots[client].garbled)
        clients_cut_off(client, "it wrote garbage to its lane or to a task");
    else if (entry->poll_fd >= 0 && client_slot_has_fired(&shared->client_slots[client]))
        eventfd_write(entry->poll_fd, 1);
}

static void refuse(int socket, int error)
{
    struct reply reply = {.version = LAYOUT_VERSION, .error = error};
    text_copy(reply.detail, sizeof reply.detail, error_detail());
    wire_send(socket, &reply, sizeof reply, NULL, MSG_DONTWAIT);
    close(socket);

    log_line("refused a connection: %s", reply.detail);
    control->counters.clients_refused++;
}

static client_id find_vacancy(void)
{
    client_id vacancy = TABLE_VACANCY(control->clients);
    if (vacancy)
        return vacancy;

    FOR_EACH_LIVE(client, control->clients) {
        const struct client_entry *entry = &control->clients.at[client];
        if (entry->phase == CLIENT_GREETING && now_ns - entry->accepted_ns > GREETING_NS)
            clients_cut_off(client, "it never said hello");
    }
    return TABLE_VACANCY(control->clients);
}

static int admit(int socket)
{
    struct ucred peer;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0)
        return error_system("cannot tell who is calling");
    if (peer.uid != geteuid())
        return error_set(WEIR_EACCES, "the pool belongs to user %u, not to user %u", geteuid(),
                         peer.uid);
    if (control->phase == POOL_ENDED)
        return error_set(WEIR_ENOPOOL, "the pool is ending");

    client_id client = find_vacancy();
    if (!client)
        return error_table_full("connections", CLIENTS_MAX);

    client_slot_reset(&shared->client_slots[client]);
    control->clients.at[client] = (struct client_entry){
        .pid = peer.pid, .socket = socket, .pidfd = -1, .poll_fd = -1, .accepted_ns = now_ns};
    control->clients.at[client].live = true;
    events_watch(socket, requests_serve_client, client);
    return 0;
}

static void on_caller(uint16_t unused)
{
    (void)unused;

    int socket = accept4(setup->listener, NULL, NULL, SOCK_CLOEXEC);
    FAULT_POINT(client_accepted);
    if (socket >= 0) {
        int error = admit(socket);
        if (error)
            refuse(socket, error);
    } else if (errno == EMFILE || errno == ENFILE) {
        file_close(&spare_fd);
        socket = accept4(setup->listener, NULL, NULL, SOCK_CLOEXEC);
        if (socket >= 0)
            refuse(socket, error_out_of_descriptors());
    }

    if (spare_fd < 0)
        spare_fd = fcntl(setup->null, F_DUPFD_CLOEXEC, 0);
}

int clients_greet(client_id client, struct fds *fds)
{
    struct client_entry *entry = &control->clients.at[client];
    if (entry->phase != CLIENT_GREETING)
        return 0;

    // Any other kind of descriptor could make a live client seem dead.
    if (!process_is_pidfd(fds->at[0]))
        return error_set(WEIR_EINVAL, "hello came without a pidfd");

    entry->pidfd = fds->at[--fds->count];
    entry->phase = CLIENT_CONNECTED;
    events_watch(entry->pidfd, on_death, client);
    return 0;
}

int clients_set_poll_fd(client_id client, struct fds *fds)
{
    // Whatever it is, writing to it must not block.
    if (fcntl(fds->at[0], F_SETFL, O_NONBLOCK) < 0)
        return error_system("cannot use the descriptor");

    struct client_entry *entry = &control->clients.at[client];
    file_close(&entry->poll_fd);
    entry->poll_fd = fds->at[--fds->count];
    return 0;
}

void clients_start(void)
{
    spare_fd = fcntl(setup->null, F_DUPFD_CLOEXEC, 0);
    events_watch(setup->listener, on_caller, 0);

    FOR_EACH_LIVE(client, control->clients) {
        struct client_entry *entry = &control->clients.at[client];
        if (entry->phase == CLIENT_GREETING)
            file_close(&entry->pidfd);
        else
            events_watch(entry->pidfd, on_death, client);

        if (entry->phase <= CLIENT_CONNECTED)
            events_watch(entry->socket, requests_serve_client, client);
        else
            dismiss(client, entry->phase);
        clients_check(client);
    }
}

bool clients_tick(void)
{
    bool waiting = false;
    FOR_EACH_LIVE(client, control->clients) {
        enum client_phase phase = control->clients.at[client].phase;
        if (phase == CLIENT_CUT_OFF && shared->client_slots[client].left)
            dismiss(client, CLIENT_GONE);
        else if (phase >= CLIENT_CUT_OFF)
            waiting |= !clear_up(client);
        else
            clients_check(client);
    }
    return waiting;
}

void clients_wake_all(void)
{
    eventcount_notify(&shared->group_eventcount);
    FOR_EACH_LIVE(client, control->clients)
        eventcount_notify(&shared->client_slots[client].eventcount);
}
