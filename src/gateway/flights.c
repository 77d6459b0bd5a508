#include "gateway/flights.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "gateway/actors.h"
#include "gateway/destinations.h"
#include "gateway/gateway.h"
#include "gateway/output.h"
#include "gateway/streams.h"
#include "shm/block.h"
#include "shm/client_slot.h"
#include "shm/envelope.h"
#include "shm/gateway_slot.h"

#define ROOM_PATIENCE_NS (10 * SECOND_NS)
#define ROOM_LOOK_NS (2 * MILLISECOND_NS)

enum fate { FATE_UNKNOWN, FATE_RETURN, FATE_RETRY, FATE_FINISH };

struct flight {
    struct list link; // among those away, oldest first; or among the spare
    weir_task id;
    queue_id queue;
    struct outlet *outlet;
    struct route *route; // NULL once it has been answered
    struct streams *streams;
    struct kept_letter *result; // it keeps its place on the route, which limits their number
    int64_t sent_ns;
    bool is_cancelled;
    bool is_recalled;
    bool is_put_off; // until its streams are written, or its actor has left

    enum fate fate;
    weir_status status;
    unsigned retries;
};

static struct flight flights[OUTBOUND_MAX];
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

bool flights_have_room(void)
{
    return used_count < OUTBOUND_MAX || !list_is_empty(&spare);
}

bool flights_exist(void)
{
    return !list_is_empty(&away);
}

static union task_state state_of(const struct flight *flight)
{
    return task_state(task_at(segment, flight->id), flight->id);
}

// ---- Settling -----------------------------------------------------------------------------------

static void fail_with(struct flight *flight, weir_status status, int code, const char *message)
{
    char copy[MESSAGE_SIZE];
    text_copy(copy, sizeof copy, message);
    output_write(flight->queue, flight->id, code, copy, *copy ? strlen(copy) + 1 : 0,
                 OUTPUT_MESSAGE);
    flight->fate = FATE_FINISH;
    flight->status = status;
}

void flights_announce(void)
{
    // One that has been released has been seen, and its memory may be another's by now.
    for (size_t i = 0; i < finished_count; i++)
        if (task_state(task_at(segment, finished[i].id), finished[i].id).phase == TASK_FINISHED)
            task_announce(segment, finished[i].client, finished[i].id, 0);
    finished_count = 0;
}

static void finish(const struct flight *flight)
{
    if (finished_count == COUNT_OF(finished))
        flights_announce();
    finished[finished_count].id = flight->id;
    finished[finished_count++].client =
        gateway_slot_finish(segment, flight->queue, flight->id, flight->status, flight->retries);
}

// The command may have written all its output to a pipe, and never have learnt of the error.
static void check_streams(struct flight *flight)
{
    if (!flight->streams || flight->fate != FATE_FINISH)
        return;

    int number = streams_write_error(flight->streams);
    struct task *task = task_at(segment, flight->id);
    if (number && (flight->status == WEIR_DONE ||
                   (flight->status == WEIR_CRASHED && task->code == SIGPIPE))) {
        block_give(segment, task->output_block, flight->id);
        error_describe("cannot write its output: %s", strerror(number));
        fail_with(flight, WEIR_FAILED, EXIT_FAILURE, error_detail());
    }
}

static void settle(struct flight *flight)
{
    check_streams(flight);
    streams_close(flight->streams);
    if (flight->fate == FATE_FINISH)
        finish(flight);
    else
        gateway_slot_return(segment, flight->queue, flight->id, flight->fate == FATE_RETRY);

    flight->outlet->flight_count--;
    list_remove(&flight->link);
    list_append(spare.next, &flight->link);
}

// ---- Leaving ------------------------------------------------------------------------------------

static struct flight *create(struct route *route, weir_task id, union task_state state)
{
    struct flight *flight = list_is_empty(&spare) ? &flights[used_count++]
                                                  : LIST_OWNER(spare.next, struct flight, link);
    list_remove(&flight->link);
    *flight = (struct flight){.id = id,
                              .queue = route->queue,
                              .outlet = route->outlet,
                              .sent_ns = now_ns,
                              .retries = state.retries};
    list_append(&away, &flight->link);
    route->outlet->flight_count++;
    return flight;
}

// Gives the flight a fate instead if the task is not to leave.
static void read_contents(struct flight *flight, const struct route *route, union task_state state,
                          struct contents *contents)
{
    const struct task *task = task_at(segment, flight->id);
    *contents = (struct contents){
        .id = flight->id, .preamble_size = task->preamble_size, .input_size = task->input_size};
    contents->preamble =
        task_input(segment, flight->id, contents->preamble_size, contents->input_size);
    contents->input = contents->preamble ? contents->preamble + contents->preamble_size : NULL;

    bool has_deadline = route->terms.deadline_ns && task_has_never_run(state);
    contents->deadline_ns =
        has_deadline ? time_after(task->submitted_ns, route->terms.deadline_ns) - now_ns : 0;

    if (control->queues.at[flight->queue].serial != route->queue_serial) {
        flight->fate = FATE_RETURN;
    } else if (route->state == ROUTE_BARRED) {
        error_describe("node \"%s\": %s", route->peer->heartbeat->node, route->reason ?: "");
        fail_with(flight, WEIR_NOT_STARTED, MAX(route->lack, 0), error_detail());
    } else if (!contents->preamble) {
        client_slot_report_garbage(segment, control->queues.at[flight->queue].client);
        fail_with(flight, WEIR_NOT_STARTED, 0, "");
    } else if (has_deadline && contents->deadline_ns <= 0) {
        fail_with(flight, WEIR_MISSED_DEADLINE, 0, "");
    } else if (contents->input_size > SPILL_SIZE_MAX) {
        error_describe(
            "it must run on another node, and its input is over the limit of %s for that",
            units_size(SPILL_SIZE_MAX).text);
        fail_with(flight, WEIR_NOT_STARTED, EFBIG, error_detail());
    }
}

// A call that another node has made to one of our actors has its envelope already.
static void offer(const struct flight *flight, const struct contents *contents, bool waits)
{
    const struct route *route = flight->route;
    const Letter *letter = LETTER(OFFER, .number = flight - flights, .route = route->number,
                                  .retries = flight->retries, .waits = waits);
    if (route->terms.is_inbound) {
        unsigned char *body = peer_write(route->peer, letter, contents->input_size);
        memcpy(body, contents->input, contents->input_size);
    } else {
        unsigned char *body =
            peer_write(route->peer, letter, envelope_write(NULL, segment, contents));
        envelope_write(body, segment, contents);
    }
}

void flights_start(struct route *route, lane_id lane, weir_task id, bool waits)
{
    gateway_set_busy(true);
    union task_state state = gateway_slot_claim(segment, lane, route->queue, id);
    if (state.phase != TASK_SPILLED)
        return;

    struct contents contents;
    struct flight *flight = create(route, id, state);
    read_contents(flight, route, state, &contents);
    if (!flight->fate && route->streams &&
        streams_open(route, flight - flights, id, &flight->streams) < 0) {
        routes_bar(route, error_detail());
        flight->fate = FATE_RETURN;
    }
    if (flight->fate) {
        settle(flight);
        return;
    }

    flight->route = route;
    routes_add_flight(route, flight, waits);
    offer(flight, &contents, waits);
    gateway_slot->tasks_spilled += route->peer != self;
}

// ---- While away ---------------------------------------------------------------------------------

static struct flight *find(const struct peer *peer, uint64_t number)
{
    struct flight *flight = number < used_count ? &flights[number] : NULL;
    return flight && flight->route && flight->route->peer == peer ? flight : NULL;
}

struct peer *flights_locate(weir_task id, uint64_t *number)
{
    FOR_EACH(const struct flight, flight, &away, link) {
        *number = flight - flights;
        if (flight->id == id && flight->route)
            return flight->route->peer;
    }
    return NULL;
}

bool flights_signal(weir_task id, int signal)
{
    uint64_t number;
    struct peer *peer = flights_locate(id, &number);
    if (!peer)
        return false;

    if (signal != SIGSTOP && signal != SIGCONT)
        gateway_slot_note_interrupted(segment, id);
    SEND(peer, SIGNAL, .number = number, .code = signal);
    return true;
}

void flights_recall(struct flight *flight)
{
    if (!flight->is_recalled)
        SEND(flight->route->peer, RECALL, .number = flight - flights);
    flight->is_recalled = true;
}

void flights_on_stream(struct peer *peer, const Letter *letter, struct body body)
{
    struct flight *flight = find(peer, letter->number);
    if (flight && flight->streams)
        streams_on_letter(flight->streams, letter, body);
}

// ---- Coming back --------------------------------------------------------------------------------

static bool may_retry(const struct flight *flight, weir_status status)
{
    const struct queue_terms *terms = &flight->route->terms;
    return (int)flight->retries < terms->retries &&
           !gateway_slot_was_interrupted(state_of(flight)) &&
           (status == WEIR_CRASHED || status == WEIR_TIMED_OUT || status == WEIR_OUT_OF_MEMORY ||
            (status == WEIR_FAILED && terms->retry_failures));
}

// `answer` is NULL if the node has been lost. The flight has its fate.
static void land(struct flight *flight, const Letter *answer)
{
    struct outlet *outlet = flight->outlet;
    routes_remove_flight(flight->route, flight, answer, now_ns - flight->sent_ns);
    flight->route = NULL;

    if (flight->streams)
        streams_end(flight->streams, answer ? answer->size : 0);
    if (flight->streams && !streams_are_written(flight->streams)) {
        flight->is_put_off = true;
        flushing_count++;
    } else if (channel_actor(&outlet->key) && flight->fate != FATE_FINISH) {
        flight->is_put_off = true;
        outlet->returned_count++;
    } else {
        settle(flight);
    }
}

// Returns false if it may wait, and the output must: the submitter's releases could make room for
// it.
static bool take_output(struct flight *flight, const Letter *letter, struct body body,
                        bool may_wait)
{
    int error = output_write(flight->queue, flight->id, letter->code, body.bytes, body.size,
                             letter->stream ? OUTPUT_WITH_ERRORS : OUTPUT_DATA);
    if (may_wait && error_is_lack_of_room(error))
        return false;

    if (error) {
        error_describe("its output from node \"%s\" does not fit: %s",
                       flight->route->peer->heartbeat->node, error_detail());
        fail_with(flight, WEIR_FAILED, ENOSPC, error_detail());
    }
    return true;
}

static void take_result(struct flight *flight, const Letter *letter, struct body body)
{
    struct outlet *outlet = flight->outlet;
    flight->status =
        letter->status > 0 && letter->status < STATUS_PREEMPTED ? letter->status : WEIR_CRASHED;
    flight->retries = MIN(letter->retries, RETRIES_MAX);
    flight->fate = FATE_FINISH;

    // A library may load here and not there.
    bool is_lacking = flight->status == WEIR_NOT_STARTED && !channel_actor(&outlet->key) &&
                      !channel_group(&outlet->key);
    if (is_lacking) {
        flight->route->lack = letter->code > 0 ? letter->code : LACKS_OTHER;
        flight->route->fails_here = true;
        routes_bar(flight->route, letter->text);
    }

    if (is_lacking && !destinations_all_lacking(outlet, flight->queue)) {
        flight->fate = FATE_RETURN;
    } else if (!channel_actor(&outlet->key) && may_retry(flight, flight->status)) {
        flight->fate = FATE_RETRY;
    } else if (*letter->text) {
        fail_with(flight, flight->status, letter->code, letter->text);
    } else if (!take_output(flight, letter, body, true)) {
        flight->result = letter_keep(letter, body);
        kept_count++;
        return;
    }
    land(flight, letter);
}

// Returns whether it is done with it.
static bool take_kept_result(struct flight *flight, bool may_wait)
{
    struct kept_letter *result = flight->result;
    if (!take_output(flight, &result->letter, result->body, may_wait))
        return false;

    flight->result = NULL;
    kept_count--;
    land(flight, &result->letter);
    free(result);
    return true;
}

static void take_refusal(struct flight *flight, const Letter *letter)
{
    struct outlet *outlet = flight->outlet;
    bool was_asked_for = flight->is_cancelled || gateway_slot_was_interrupted(state_of(flight));
    gateway_slot_note_attempts(segment, flight->id, MIN(letter->retries, RETRIES_MAX),
                               letter->status == STATUS_PREEMPTED);
    if (was_asked_for)
        fail_with(flight, WEIR_CANCELLED, 0, "");
    else
        flight->fate = FATE_RETURN;

    gateway_slot->spills_refused++;
    land(flight, letter);

    // Its node is draining, or has lost its bundle.
    if (!was_asked_for && channel_actor(&outlet->key))
        actors_leave(outlet, letter->waits ? NULL : "its node stopped taking calls");
}

void flights_on_answer(struct peer *peer, const Letter *letter, struct body body)
{
    struct flight *flight = find(peer, letter->number);
    if (!flight || flight->result)
        return;

    if (letter->kind == LETTER__KIND__REFUSAL)
        take_refusal(flight, letter);
    else
        take_result(flight, letter, body);
}

void flights_tend(void)
{
    if (!gateway_slot_take_cancellations(segment) && flushing_count == 0 && kept_count == 0)
        return;
    if (kept_count > 0)
        gateway_wake_by(now_ns + ROOM_LOOK_NS);

    queue_id full = 0; // each try asks the scheduler
    FOR_EACH_SAFELY(struct flight, flight, &away, link) {
        bool is_cancelled = state_of(flight).status == WEIR_CANCELLED;
        if (is_cancelled && !flight->is_cancelled && flight->route)
            SEND(flight->route->peer, CANCEL, .number = flight - flights);
        flight->is_cancelled = is_cancelled;

        if (flight->result) {
            bool may_wait = !is_cancelled && now_ns - flight->result->since_ns < ROOM_PATIENCE_NS;
            if ((!may_wait || flight->queue != full) && !take_kept_result(flight, may_wait))
                full = flight->queue;
        } else if (flight->is_put_off && flight->streams &&
                   (is_cancelled || streams_are_written(flight->streams))) {
            flushing_count--;
            settle(flight);
        }
    }
}

void flights_lose(struct peer *peer, const char *cause)
{
    FOR_EACH_SAFELY(struct flight, flight, &away, link) {
        if (!flight->route || flight->route->peer != peer)
            continue;
        if (flight->result) {
            take_kept_result(flight, false);
            continue;
        }

        if (state_of(flight).status == WEIR_CANCELLED)
            flight->fate = FATE_RETURN;
        else if (may_retry(flight, WEIR_CRASHED))
            flight->fate = FATE_RETRY;
        else
            fail_with(flight, WEIR_CRASHED, 0, cause);
        land(flight, NULL);
    }
}

// The scheduler reads completions in no order, so each call is queued before the next is returned.
void flights_return_in_order(struct outlet *outlet)
{
    FOR_EACH_SAFELY(struct flight, flight, &away, link) {
        if (flight->outlet != outlet)
            continue;
        settle(flight);
        gateway_ask(&(struct request){.kind = REQUEST_REVIEW, .subject = flight->id}, NULL, NULL);
    }
    outlet->returned_count = 0;
}
