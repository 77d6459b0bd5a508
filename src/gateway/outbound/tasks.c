#include "gateway/outbound/tasks.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "gateway/core/gateway.h"
#include "gateway/outbound/actors.h"
#include "gateway/outbound/destinations.h"
#include "gateway/outbound/output.h"
#include "gateway/stdio/submitter.h"
#include "shm/block.h"
#include "shm/client_slot.h"
#include "shm/envelope.h"
#include "shm/gateway_slot.h"

#define ROOM_TIMEOUT_NS (10 * SECOND_NS)
#define ROOM_LOOK_NS (2 * MILLISECOND_NS)

enum fate { FATE_UNKNOWN, FATE_RETURN, FATE_RETRY, FATE_FINISH };

struct outbound_task {
    struct list link; // among those away, oldest first; or among the spare
    weir_task id;
    queue_id queue;
    struct outbound_channel *outbound_channel;
    struct route *route; // NULL once it has been answered
    struct streams *streams;
    struct kept_message *result; // it keeps its place on the route, which limits their number
    int64_t sent_ns;
    bool is_cancelled;
    bool is_recalled;
    bool is_put_off; // until its streams are written, or its actor has left

    enum fate fate;
    weir_status status;
    unsigned retries;
};

static struct outbound_task outbound_tasks[OUTBOUND_MAX];
static size_t used_count; // none from here on has been used
static struct list away = {&away, &away};
static struct list spare = {&spare, &spare};
static unsigned flushing_count;
static unsigned kept_count;

static struct {
    weir_task id;
    client_id client;
} finished[512];
static size_t finished_count;

bool outbound_tasks_have_room(void)
{
    return used_count < OUTBOUND_MAX || !list_is_empty(&spare);
}

bool outbound_tasks_exist(void)
{
    return !list_is_empty(&away);
}

static union task_state state_of(const struct outbound_task *outbound_task)
{
    return task_state(task_at(segment, outbound_task->id), outbound_task->id);
}

// ---- Settling -----------------------------------------------------------------------------------

static void fail_with(struct outbound_task *outbound_task, weir_status status, int code,
                      const char *message)
{
    char copy[MESSAGE_SIZE];
    text_copy(copy, sizeof copy, message);
    output_write(outbound_task->queue, outbound_task->id, code, copy, *copy ? strlen(copy) + 1 : 0,
                 OUTPUT_MESSAGE);
    outbound_task->fate = FATE_FINISH;
    outbound_task->status = status;
}

void outbound_tasks_announce(void)
{
    // One that has been released has been seen, and its memory may be another's by now.
    for (size_t i = 0; i < finished_count; i++)
        if (task_state(task_at(segment, finished[i].id), finished[i].id).phase == TASK_FINISHED)
            task_announce(segment, finished[i].client, finished[i].id, 0);
    finished_count = 0;
}

static void finish(const struct outbound_task *outbound_task)
{
    if (finished_count == COUNT_OF(finished))
        outbound_tasks_announce();
    finished[finished_count].id = outbound_task->id;
    finished[finished_count++].client =
        gateway_slot_finish(segment, outbound_task->queue, outbound_task->id, outbound_task->status,
                            outbound_task->retries);
}

// The command may have written all its output to a pipe, and never have learnt of the error.
static void check_streams(struct outbound_task *outbound_task)
{
    if (!outbound_task->streams || outbound_task->fate != FATE_FINISH)
        return;

    int number = streams_write_error(outbound_task->streams);
    struct task *task = task_at(segment, outbound_task->id);
    if (number && (outbound_task->status == WEIR_DONE ||
                   (outbound_task->status == WEIR_CRASHED && task->code == SIGPIPE))) {
        block_give(segment, task->output_block, outbound_task->id);
        error_describe("cannot write its output: %s", strerror(number));
        fail_with(outbound_task, WEIR_FAILED, EXIT_FAILURE, error_detail());
    }
}

static void settle(struct outbound_task *outbound_task)
{
    check_streams(outbound_task);
    streams_close(outbound_task->streams);
    if (outbound_task->fate == FATE_FINISH)
        finish(outbound_task);
    else
        gateway_slot_return(segment, outbound_task->queue, outbound_task->id,
                            outbound_task->fate == FATE_RETRY);

    outbound_task->outbound_channel->outbound_task_count--;
    list_remove(&outbound_task->link);
    list_append(spare.next, &outbound_task->link);
}

// ---- Leaving ------------------------------------------------------------------------------------

static struct outbound_task *create(struct route *route, weir_task id, union task_state state)
{
    struct outbound_task *outbound_task = list_is_empty(&spare)
                                              ? &outbound_tasks[used_count++]
                                              : LIST_OWNER(spare.next, struct outbound_task, link);
    list_remove(&outbound_task->link);
    *outbound_task = (struct outbound_task){.id = id,
                                            .queue = route->queue,
                                            .outbound_channel = route->outbound_channel,
                                            .sent_ns = now_ns,
                                            .retries = state.retries};
    list_append(&away, &outbound_task->link);
    route->outbound_channel->outbound_task_count++;
    return outbound_task;
}

// Gives the outbound task a fate instead if the task is not to leave.
static void read_contents(struct outbound_task *outbound_task, const struct route *route,
                          union task_state state, struct contents *contents)
{
    const struct task *task = task_at(segment, outbound_task->id);
    *contents = (struct contents){.id = outbound_task->id,
                                  .preamble_size = task->preamble_size,
                                  .input_size = task->input_size};
    contents->preamble =
        task_input(segment, outbound_task->id, contents->preamble_size, contents->input_size);
    contents->input = contents->preamble ? contents->preamble + contents->preamble_size : NULL;

    bool has_deadline = route->terms.deadline_ns && task_has_never_run(state);
    contents->deadline_ns =
        has_deadline ? time_after(task->submitted_ns, route->terms.deadline_ns) - now_ns : 0;

    if (control->queues.at[outbound_task->queue].serial != route->queue_serial) {
        outbound_task->fate = FATE_RETURN;
    } else if (route->state == ROUTE_REFUSED) {
        error_describe("node \"%s\": %s", route->peer->heartbeat->node, route->reason ?: "");
        fail_with(outbound_task, WEIR_NOT_STARTED, MAX(route->lack, 0), error_detail());
    } else if (!contents->preamble) {
        client_slot_report_garbage(segment, control->queues.at[outbound_task->queue].client);
        fail_with(outbound_task, WEIR_NOT_STARTED, 0, "");
    } else if (has_deadline && contents->deadline_ns <= 0) {
        fail_with(outbound_task, WEIR_MISSED_DEADLINE, 0, "");
    } else if (contents->input_size > SPILL_SIZE_MAX) {
        error_describe(
            "it must run on another node, and its input is over the limit of %s for that",
            units_size(SPILL_SIZE_MAX).text);
        fail_with(outbound_task, WEIR_NOT_STARTED, EFBIG, error_detail());
    }
}

// A call that another node has made to one of our actors has its envelope already.
static void offer(const struct outbound_task *outbound_task, const struct contents *contents,
                  bool waits)
{
    const struct route *route = outbound_task->route;
    const Message *message =
        MESSAGE(OFFER, .number = outbound_task - outbound_tasks, .route = route->number,
                .retries = outbound_task->retries, .waits = waits);
    if (route->terms.is_inbound) {
        unsigned char *body = peer_write(route->peer, message, contents->input_size);
        memcpy(body, contents->input, contents->input_size);
    } else {
        unsigned char *body =
            peer_write(route->peer, message, envelope_write(NULL, segment, contents));
        envelope_write(body, segment, contents);
    }
}

void outbound_tasks_start(struct route *route, lane_id lane, weir_task id, bool waits)
{
    gateway_set_busy(true);
    union task_state state = gateway_slot_claim(segment, lane, route->queue, id);
    if (state.phase != TASK_SPILLED)
        return;

    struct contents contents;
    struct outbound_task *outbound_task = create(route, id, state);
    read_contents(outbound_task, route, state, &contents);
    if (!outbound_task->fate && route->streams &&
        streams_open(route, outbound_task - outbound_tasks, id, &outbound_task->streams) < 0) {
        routes_refuse(route, error_detail());
        outbound_task->fate = FATE_RETURN;
    }
    if (outbound_task->fate) {
        settle(outbound_task);
        return;
    }

    outbound_task->route = route;
    routes_add_outbound_task(route, outbound_task, waits);
    offer(outbound_task, &contents, waits);
    gateway_slot->tasks_spilled += route->peer != self;
}

// ---- While away ---------------------------------------------------------------------------------

static struct outbound_task *find(const struct peer *peer, uint64_t number)
{
    struct outbound_task *outbound_task = number < used_count ? &outbound_tasks[number] : NULL;
    return outbound_task && outbound_task->route && outbound_task->route->peer == peer
               ? outbound_task
               : NULL;
}

struct peer *outbound_tasks_locate(weir_task id, uint64_t *number)
{
    FOR_EACH(const struct outbound_task, outbound_task, &away, link) {
        *number = outbound_task - outbound_tasks;
        if (outbound_task->id == id && outbound_task->route)
            return outbound_task->route->peer;
    }
    return NULL;
}

bool outbound_tasks_signal(weir_task id, int signal)
{
    uint64_t number;
    struct peer *peer = outbound_tasks_locate(id, &number);
    if (!peer)
        return false;

    if (signal != SIGSTOP && signal != SIGCONT)
        gateway_slot_note_interrupted(segment, id);
    SEND(peer, SIGNAL, .number = number, .code = signal);
    return true;
}

void outbound_tasks_recall(struct outbound_task *outbound_task)
{
    if (!outbound_task->is_recalled)
        SEND(outbound_task->route->peer, RECALL, .number = outbound_task - outbound_tasks);
    outbound_task->is_recalled = true;
}

void outbound_tasks_on_stream(struct peer *peer, const Message *message, struct body body)
{
    struct outbound_task *outbound_task = find(peer, message->number);
    if (outbound_task && outbound_task->streams)
        streams_on_message(outbound_task->streams, message, body);
}

// ---- Coming back --------------------------------------------------------------------------------

static bool may_retry(const struct outbound_task *outbound_task, weir_status status)
{
    const struct queue_terms *terms = &outbound_task->route->terms;
    return (int)outbound_task->retries < terms->retries &&
           !gateway_slot_was_interrupted(state_of(outbound_task)) &&
           (status == WEIR_CRASHED || status == WEIR_TIMED_OUT || status == WEIR_OUT_OF_MEMORY ||
            (status == WEIR_FAILED && terms->retry_failures));
}

// `answer` is NULL if the node has been lost. The outbound task has its fate.
static void take_answer(struct outbound_task *outbound_task, const Message *answer)
{
    struct outbound_channel *outbound_channel = outbound_task->outbound_channel;
    routes_remove_outbound_task(outbound_task->route, outbound_task, answer,
                                now_ns - outbound_task->sent_ns);
    outbound_task->route = NULL;

    if (outbound_task->streams)
        streams_end(outbound_task->streams, answer ? answer->size : 0);
    if (outbound_task->streams && !streams_are_written(outbound_task->streams)) {
        outbound_task->is_put_off = true;
        flushing_count++;
    } else if (channel_actor(&outbound_channel->key) && outbound_task->fate != FATE_FINISH) {
        outbound_task->is_put_off = true;
        outbound_channel->returned_count++;
    } else {
        settle(outbound_task);
    }
}

// Returns false if it may wait, and the output must: the submitter's releases could make room for
// it.
static bool take_output(struct outbound_task *outbound_task, const Message *message,
                        struct body body, bool may_wait)
{
    int error = output_write(outbound_task->queue, outbound_task->id, message->code, body.bytes,
                             body.size, message->stream ? OUTPUT_WITH_ERRORS : OUTPUT_DATA);
    if (may_wait && error_is_lack_of_room(error))
        return false;

    if (error) {
        error_describe("its output from node \"%s\" does not fit: %s",
                       outbound_task->route->peer->heartbeat->node, error_detail());
        fail_with(outbound_task, WEIR_FAILED, ENOSPC, error_detail());
    }
    return true;
}

static void take_result(struct outbound_task *outbound_task, const Message *message,
                        struct body body)
{
    struct outbound_channel *outbound_channel = outbound_task->outbound_channel;
    outbound_task->status =
        message->status > 0 && message->status < STATUS_PREEMPTED ? message->status : WEIR_CRASHED;
    outbound_task->retries = MIN(message->retries, RETRIES_MAX);
    outbound_task->fate = FATE_FINISH;

    // A library may load here and not there.
    bool is_lacking = outbound_task->status == WEIR_NOT_STARTED &&
                      !channel_actor(&outbound_channel->key) &&
                      !channel_group(&outbound_channel->key);
    if (is_lacking) {
        outbound_task->route->lack = message->code > 0 ? message->code : LACKS_OTHER;
        outbound_task->route->fails_here = true;
        routes_refuse(outbound_task->route, message->text);
    }

    if (is_lacking && !destinations_all_lacking(outbound_channel, outbound_task->queue)) {
        outbound_task->fate = FATE_RETURN;
    } else if (!channel_actor(&outbound_channel->key) &&
               may_retry(outbound_task, outbound_task->status)) {
        outbound_task->fate = FATE_RETRY;
    } else if (*message->text) {
        fail_with(outbound_task, outbound_task->status, message->code, message->text);
    } else if (!take_output(outbound_task, message, body, true)) {
        outbound_task->result = message_keep(message, body);
        kept_count++;
        return;
    }
    take_answer(outbound_task, message);
}

// Returns whether it is done with it.
static bool take_kept_result(struct outbound_task *outbound_task, bool may_wait)
{
    struct kept_message *result = outbound_task->result;
    if (!take_output(outbound_task, &result->message, result->body, may_wait))
        return false;

    outbound_task->result = NULL;
    kept_count--;
    take_answer(outbound_task, &result->message);
    free(result);
    return true;
}

static void take_refusal(struct outbound_task *outbound_task, const Message *message)
{
    struct outbound_channel *outbound_channel = outbound_task->outbound_channel;
    bool was_asked_for =
        outbound_task->is_cancelled || gateway_slot_was_interrupted(state_of(outbound_task));
    gateway_slot_note_attempts(segment, outbound_task->id, MIN(message->retries, RETRIES_MAX),
                               message->status == STATUS_PREEMPTED);
    if (was_asked_for)
        fail_with(outbound_task, WEIR_CANCELLED, 0, "");
    else
        outbound_task->fate = FATE_RETURN;

    gateway_slot->spills_refused++;
    take_answer(outbound_task, message);

    // Its node is draining, or has lost its bundle.
    if (!was_asked_for && channel_actor(&outbound_channel->key))
        actors_leave(outbound_channel, message->waits ? NULL : "its node stopped taking calls");
}

void outbound_tasks_on_answer(struct peer *peer, const Message *message, struct body body)
{
    struct outbound_task *outbound_task = find(peer, message->number);
    if (!outbound_task || outbound_task->result)
        return;

    if (message->kind == MESSAGE__KIND__REFUSAL)
        take_refusal(outbound_task, message);
    else
        take_result(outbound_task, message, body);
}

void outbound_tasks_step(void)
{
    if (!gateway_slot_take_cancellations(segment) && flushing_count == 0 && kept_count == 0)
        return;
    if (kept_count > 0)
        gateway_wake_by(now_ns + ROOM_LOOK_NS);

    queue_id full = 0; // each try asks the scheduler
    FOR_EACH_SAFELY(struct outbound_task, outbound_task, &away, link) {
        bool is_cancelled = state_of(outbound_task).status == WEIR_CANCELLED;
        if (is_cancelled && !outbound_task->is_cancelled && outbound_task->route)
            SEND(outbound_task->route->peer, CANCEL, .number = outbound_task - outbound_tasks);
        outbound_task->is_cancelled = is_cancelled;

        if (outbound_task->result) {
            bool may_wait =
                !is_cancelled && now_ns - outbound_task->result->since_ns < ROOM_TIMEOUT_NS;
            if ((!may_wait || outbound_task->queue != full) &&
                !take_kept_result(outbound_task, may_wait))
                full = outbound_task->queue;
        } else if (outbound_task->is_put_off && outbound_task->streams &&
                   (is_cancelled || streams_are_written(outbound_task->streams))) {
            flushing_count--;
            settle(outbound_task);
        }
    }
}

void outbound_tasks_lose(struct peer *peer, const char *cause)
{
    FOR_EACH_SAFELY(struct outbound_task, outbound_task, &away, link) {
        if (!outbound_task->route || outbound_task->route->peer != peer)
            continue;
        if (outbound_task->result) {
            take_kept_result(outbound_task, false);
            continue;
        }

        if (state_of(outbound_task).status == WEIR_CANCELLED)
            outbound_task->fate = FATE_RETURN;
        else if (may_retry(outbound_task, WEIR_CRASHED))
            outbound_task->fate = FATE_RETRY;
        else
            fail_with(outbound_task, WEIR_CRASHED, 0, cause);
        take_answer(outbound_task, NULL);
    }
}

// The scheduler reads completions in no order, so each call is queued before the next is returned.
void outbound_tasks_return_in_order(struct outbound_channel *outbound_channel)
{
    FOR_EACH_SAFELY(struct outbound_task, outbound_task, &away, link) {
        if (outbound_task->outbound_channel != outbound_channel)
            continue;
        settle(outbound_task);
        gateway_ask(&(struct request){.kind = REQUEST_REVIEW, .subject = outbound_task->id}, NULL,
                    NULL);
    }
    outbound_channel->returned_count = 0;
}
