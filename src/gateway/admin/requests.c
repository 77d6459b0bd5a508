#include "gateway/admin/requests.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/folder.h"
#include "base/text.h"
#include "client/pool.h"
#include "gateway/admin/reports.h"
#include "gateway/core/gateway.h"
#include "gateway/inbound/tasks.h"
#include "gateway/membership/heartbeat.h"
#include "gateway/outbound/destinations.h"
#include "gateway/outbound/tasks.h"

#define ANSWER_NS SECOND_NS

struct inquiry {
    struct watch watch;
    struct list link;
    int socket;
    uint64_t number;
    struct request request;
    int64_t end_ns; // 0 until the request has come
    int awaited_count;
    json_t *demands;           // by node, null for those that have not answered
    struct task_report report; // what is said of a task unless its node says more
};

static int listener;
static struct list inquiries = {&inquiries, &inquiries};

// What this pool's scheduler says, to be freed; or NULL.
static char *ask_here(enum request_kind kind, const char *name, weir_task subject)
{
    char *text = NULL;
    struct request request = {.kind = kind, .subject = subject, .number = true};
    text_copy(request.name, sizeof request.name, name);
    return pool_ask_for_file(pool, &request, false, &text) == 0 ? text : NULL;
}

static json_t *report_here(const char *subject)
{
    char *text = ask_here(REQUEST_REPORT, subject, 0);
    json_t *json = text ? json_loads(text, 0, NULL) : NULL;
    free(text);
    return json;
}

static void reply(struct inquiry *inquiry, int error, uint64_t value, const void *text)
{
    struct fds fds = {
        text != NULL,
        {text ? file_seal("weir-answer", text,
                          inquiry->request.kind == REQUEST_TASK_INFO ? sizeof(struct task_report)
                                                                     : strlen(text))
              : -1}};
    struct reply reply = {.version = LAYOUT_VERSION,
                          .error = error,
                          .serial = inquiry->request.serial,
                          .value = value};
    text_copy(reply.detail, sizeof reply.detail, error ? error_detail() : "");
    wire_send(inquiry->socket, &reply, sizeof reply, &fds, MSG_DONTWAIT);

    fds_close(&fds);
    gateway_close(&inquiry->socket);
    json_decref(inquiry->demands);
    list_remove(&inquiry->link);
    free(inquiry);
}

static void reply_with_json(struct inquiry *inquiry, json_t *json)
{
    char *text = json_dumps(json, JSON_INDENT(2) | JSON_REAL_PRECISION(14));
    reply(inquiry, text ? 0 : WEIR_ECLOSED, 0, text);
    free(text);
    json_decref(json);
}

static void ask_for_demand(struct inquiry *inquiry)
{
    inquiry->demands = json_object();
    json_object_set_new(inquiry->demands, membership->node, report_here("demand"));
    FOR_EACH_PEER(peer) {
        if (peer == self || !peer_is_node(peer))
            continue;
        json_object_set_new(inquiry->demands, peer->heartbeat->node, json_null());
        SEND(peer, DEMAND, .number = inquiry->number);
        inquiry->awaited_count += peer_is_near(peer);
    }
}

// The scheduler calls a task infeasible by the outbound channel's reach, so that is brought up to
// date first.
static void explain_here(struct inquiry *inquiry, weir_task id)
{
    queue_id queue = task_look_up(segment, id).phase == TASK_QUEUED
                         ? task_at(segment, id)->queue % QUEUES_MAX
                         : 0;
    channel_id channel = control->queues.at[queue].channel;
    group_id group = channel_group(&control->channels.at[channel].key);
    struct outbound_channel *outbound_channel =
        queue ? outbound_channels_get(group ? control->groups.at[group].channel : channel) : NULL;
    if (outbound_channel)
        outbound_channel_set_reach(outbound_channel);

    struct task_report *sentence = (void *)ask_here(REQUEST_TASK_INFO, "", id);
    char clause[MESSAGE_SIZE] = "";
    if (sentence && outbound_channel && !group && !outbound_channel->hold &&
        sentence->info.reason != WEIR_WAITS_FOR_ACTOR &&
        (outbound_channel_obstacle(outbound_channel) ||
         sentence->info.reason == WEIR_WAITS_INFEASIBLE))
        destinations_explain(outbound_channel, queue, stpcpy(clause, "; "),
                             sizeof clause - strlen("; "));

    if (sentence)
        text_copy(strchr(sentence->clause, '\0'), MESSAGE_SIZE, clause);
    reply(inquiry, sentence ? 0 : WEIR_ESTALE, 0, sentence);
    free(sentence);
}

static void ask_why(struct inquiry *inquiry)
{
    uint64_t outbound_task;
    struct peer *peer = outbound_tasks_locate(inquiry->request.subject, &outbound_task);
    if (!peer) {
        explain_here(inquiry, inquiry->request.subject);
        return;
    }

    inquiry->report.info.state = WEIR_RUNNING;
    snprintf(inquiry->report.clause, sizeof inquiry->report.clause,
             "on node \"%s\", which does not answer", peer->heartbeat->node);
    SEND(peer, WHY, .number = inquiry->number, .route = outbound_task);
    inquiry->awaited_count = 1;
}

static void pass_signal_on(struct inquiry *inquiry)
{
    bool is_away = outbound_tasks_signal(inquiry->request.subject, (int)inquiry->request.number);
    reply(inquiry, is_away ? 0 : error_set(WEIR_EAGAIN, "the task is not running"), 0, NULL);
}

static void take_request(struct inquiry *inquiry)
{
    const struct request *request = &inquiry->request;
    inquiry->end_ns = now_ns + ANSWER_NS;

    if (request->kind == REQUEST_TASK_INFO)
        ask_why(inquiry);
    else if (request->kind == REQUEST_FIND_ACTOR)
        reply(inquiry, 0, heartbeat_find_actor(request->name) != NULL, NULL);
    else if (request->kind == REQUEST_SIGNAL)
        pass_signal_on(inquiry);
    else if (strcmp(request->name, "demand") == 0)
        ask_for_demand(inquiry);
    else
        reply_with_json(inquiry, reports_add_nodes(report_here("nodes")));
}

static void on_request(struct watch *watch)
{
    struct inquiry *inquiry = LIST_OWNER(watch, struct inquiry, watch);
    if (inquiry->end_ns)
        return;

    struct fds fds;
    ssize_t size = wire_receive(inquiry->socket, &inquiry->request, sizeof inquiry->request, &fds,
                                MSG_DONTWAIT);
    if (size < 0 && errno == EAGAIN)
        return;

    fds_close(&fds);
    int error = wire_check_request(&inquiry->request, size);
    if (error)
        reply(inquiry, error, 0, NULL);
    else
        take_request(inquiry);
}

// Only the pool's user can enter the folder that the socket is in.
static void on_caller(struct watch *watch)
{
    static uint64_t last_number;
    (void)watch;
    for (int socket; (socket = accept4(listener, NULL, NULL, SOCK_CLOEXEC)) >= 0;) {
        struct inquiry *inquiry = gateway_allocate(sizeof *inquiry);
        *inquiry =
            (struct inquiry){.watch = {on_request}, .socket = socket, .number = ++last_number};
        list_append(&inquiries, &inquiry->link);
        gateway_watch(socket, &inquiry->watch);
    }
}

int inquiries_open(void)
{
    static struct watch watch = {on_caller};
    int folder = open(control->folder, O_PATH | O_CLOEXEC);
    struct sockaddr_un address = folder_socket(folder, FOLDER_GATEWAY_SOCKET);
    unlinkat(folder, FOLDER_GATEWAY_SOCKET, 0);

    listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    int error = listener < 0 || bind(listener, (void *)&address, sizeof address) < 0 ||
                        listen(listener, CLIENTS_MAX) < 0
                    ? error_system("cannot listen in %s", control->folder)
                    : 0;
    file_close(&folder);
    if (!error)
        gateway_watch(listener, &watch);
    return error;
}

void inquiries_step(void)
{
    FOR_EACH_SAFELY(struct inquiry, inquiry, &inquiries, link) {
        if (!inquiry->end_ns)
            continue;
        if (inquiry->awaited_count > 0 && now_ns < inquiry->end_ns)
            gateway_wake_by(inquiry->end_ns);
        else if (inquiry->demands)
            reply_with_json(inquiry, reports_merge_demand(inquiry->demands));
        else
            reply(inquiry, 0, 0, &inquiry->report);
    }
}

void inquiries_on_question(struct peer *peer, const Message *message, struct body body)
{
    (void)body;
    char *text = message->kind == MESSAGE__KIND__DEMAND
                     ? ask_here(REQUEST_REPORT, "demand", 0)
                     : ask_here(REQUEST_TASK_INFO, "", inbound_tasks_find(peer, message->route));
    struct task_report *report = message->kind == MESSAGE__KIND__DEMAND ? NULL : (void *)text;
    SEND(peer, ANSWER, .number = message->number, .text = report ? report->clause : text,
         .status = report && report->info.reason != WEIR_WAITS_INFEASIBLE ? report->info.state : 0);
    free(text);
}

void inquiries_on_answer(struct peer *peer, const Message *message, struct body body)
{
    (void)body;
    const char *node = peer->heartbeat->node;
    FOR_EACH(struct inquiry, inquiry, &inquiries, link) {
        if (inquiry->number != message->number)
            continue;

        // Whatever its node calls it, here it has not finished.
        bool is_waiting = message->status == WEIR_WAITING;
        bool is_running = message->status == WEIR_RUNNING;
        inquiry->report.info.state = is_waiting ? WEIR_WAITING : WEIR_RUNNING;
        inquiry->awaited_count--;
        if (inquiry->demands)
            json_object_set_new(inquiry->demands, node,
                                json_loads(message->text, 0, NULL) ?: json_null());
        else
            snprintf(inquiry->report.clause, sizeof inquiry->report.clause,
                     "on node \"%s\", %.800s", node,
                     is_waiting || is_running ? message->text : "and on its way back");
    }
}
