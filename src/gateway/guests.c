#include "gateway/guests.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "client/handle.h"
#include "gateway/gateway.h"
#include "gateway/pipes.h"
#include "shm/channel.h"
#include "shm/envelope.h"
#include "shm/worker_slot.h"

#define LOOK_NS (10 * MILLISECOND_NS)
#define START_LOOK_NS MILLISECOND_NS

enum { RESULTS_AT_ONCE = 256 };

struct guest {
    struct list link;  // oldest first
    struct peer *peer; // NULL once it has been lost
    struct guest_queue *queue;
    uint64_t flight;
    weir_task id;
    channel_id channel;
    int64_t arrived_ns;
    int64_t deadline_ns; // by when it must start, or 0
    struct pipes *pipes;
    struct kept_letter *offer; // until there is room to submit it; it has no id meanwhile
    bool waits;                // for as long as it takes
    bool is_refused;
    bool was_preempted;
    bool is_cancelled;
};

static struct list guests = {&guests, &guests};
static int64_t next_look_ns;
static channel_id unannounced;

bool guests_exist(void)
{
    return !list_is_empty(&guests);
}

static struct guest *find(const struct peer *peer, uint64_t flight)
{
    return flight < peer->guest_capacity ? peer->guests[flight] : NULL;
}

weir_task guests_find(const struct peer *peer, uint64_t flight)
{
    const struct guest *guest = find(peer, flight);
    return guest ? guest->id : 0;
}

static union task_state state_of(const struct guest *guest)
{
    return task_look_up(segment, guest->id);
}

// Returns how much of its stdin the command has read.
static uint64_t close_pipes(struct guest *guest)
{
    uint64_t read_size = guest->pipes ? pipes_close(guest->pipes) : 0;
    guest->pipes = NULL;
    return read_size;
}

// ---- Arriving -----------------------------------------------------------------------------------

void guests_announce(void)
{
    if (unannounced)
        channel_alert(segment, unannounced);
    unannounced = 0;
}

static int submit_to(weir_queue *handle, struct guest *guest, const Letter *letter,
                     struct body envelope)
{
    void *input;
    weir_task_options options = {
        .size = sizeof options, .tag = (uintptr_t)guest, .nonblocking = true};
    weir_task id;
    int error = weir_reserve(handle, envelope.size, &options, &input, &id);
    if (error)
        return error;

    memcpy(input, envelope.bytes, envelope.size);
    task_set_retries(task_at(segment, id), MIN(letter->retries, RETRIES_MAX));
    if (unannounced != handle->channel)
        guests_announce();
    unannounced = guest->channel = handle->channel;
    error = weir_commit(pool, id, envelope.size);
    if (error)
        weir_release(pool, id);
    else
        guest->id = id;
    return error;
}

static int open_with_pipes(struct guest *guest, struct body envelope, weir_queue **handle)
{
    int ends[3];
    guest->pipes = pipes_open(guest->peer, guest->flight, guest->queue->streams, envelope, ends);
    int error = ends[STDIN_FILENO] < 0 || ends[STDOUT_FILENO] < 0 || ends[STDERR_FILENO] < 0
                    ? error_system("cannot make the command's streams")
                    : guest_queue_open(guest->queue, ends, handle);
    file_close(&ends[STDOUT_FILENO]);
    file_close(&ends[STDERR_FILENO]);
    next_look_ns = 0;
    return error;
}

static int submit(struct guest *guest, const Letter *letter, struct body envelope)
{
    // A worker that found it garbled would have the gateway cut off.
    struct contents contents;
    if (!envelope_read(envelope.bytes, envelope.size, &contents))
        return error_set(WEIR_EINVAL, "the task came garbled");

    guest->deadline_ns =
        contents.deadline_ns ? time_after(guest->arrived_ns, contents.deadline_ns) : 0;
    if (guest->queue->handle)
        return submit_to(guest->queue->handle, guest, letter, envelope);

    weir_queue *handle = NULL;
    int error =
        open_with_pipes(guest, envelope, &handle) ?: submit_to(handle, guest, letter, envelope);
    weir_queue_close(handle);
    return error;
}

static void enter(struct guest *guest)
{
    struct peer *peer = guest->peer;
    if (guest->flight >= peer->guest_capacity) {
        size_t capacity = 2 * guest->flight + 1;
        struct guest **table = gateway_allocate(capacity * sizeof(struct guest *));
        for (size_t i = 0; i < peer->guest_capacity; i++)
            table[i] = peer->guests[i];
        free(peer->guests);
        peer->guests = table;
        peer->guest_capacity = capacity;
    }

    peer->guests[guest->flight] = guest;
    guest->queue->references++;
    list_append(&guests, &guest->link);
    gateway_slot->tasks_hosted += peer != self;
}

void guests_on_offer(struct peer *peer, const Letter *letter, struct body body)
{
    struct guest_queue *queue = guest_queues_find(peer, letter->route);
    if (letter->number >= OUTBOUND_MAX || find(peer, letter->number))
        return;
    gateway_set_busy(true);
    if (!queue || !peer_is_welcome(peer)) {
        SEND(peer, REFUSAL, .number = letter->number, .waits = !queue);
        return;
    }

    struct guest *guest = gateway_allocate(sizeof *guest);
    *guest = (struct guest){.peer = peer,
                            .queue = queue,
                            .flight = letter->number,
                            .arrived_ns = now_ns,
                            .waits = letter->waits};

    // An actor's later calls might be taken, and so overtake one that was refused.
    int error = queue->kept_count > 0 ? WEIR_EAGAIN : submit(guest, letter, body);
    if (queue->request.channel_options.actor && error_is_lack_of_room(error)) {
        guest->offer = letter_keep(letter, body);
        queue->kept_count++;
    }
    if (!error || guest->offer) {
        enter(guest);
        return;
    }

    close_pipes(guest);
    free(guest);
    if (queue->request.channel_options.actor || error == WEIR_ELIMIT || error == WEIR_EINVAL)
        SEND(peer, RESULT, .number = letter->number, .status = WEIR_NOT_STARTED,
             .retries = letter->retries, .text = (char *)error_detail());
    else
        SEND(peer, REFUSAL, .number = letter->number);
}

// ---- While here ---------------------------------------------------------------------------------

// It then comes back as cancelled, among the results.
static bool withdraw(struct guest *guest)
{
    union task_state state = state_of(guest);
    if (guest->offer || (state.phase == TASK_QUEUED &&
                         task_move(segment, pool->connection.client, guest->id, state,
                                   task_next(state, TASK_FINISHED, 0, WEIR_CANCELLED)))) {
        guest->is_refused = true;
        next_look_ns = guest->offer ? 0 : next_look_ns;
        guest->was_preempted = state.status == STATUS_PREEMPTED;
    }
    return guest->is_refused;
}

// From the newest, or an actor could start a call after an earlier one had been withdrawn.
void guests_withdraw_all(const struct guest_queue *queue)
{
    if (queue && queue->references == 1)
        return;

    for (struct list *node = guests.previous; node != &guests; node = node->previous) {
        struct guest *guest = LIST_OWNER(node, struct guest, link);
        if (!queue || guest->queue == queue)
            withdraw(guest);
    }
}

void guests_on_order(struct peer *peer, const Letter *letter, struct body body)
{
    (void)body;
    struct guest *guest = find(peer, letter->number);
    if (!guest)
        return;

    // The origin cancels one that is refused after a signal.
    bool only_pauses = letter->kind == LETTER__KIND__SIGNAL &&
                       (letter->code == SIGSTOP || letter->code == SIGCONT);
    if (!only_pauses && withdraw(guest))
        return;

    if (letter->kind == LETTER__KIND__SIGNAL) {
        connection_ask(
            &pool->connection,
            &(struct request){.kind = REQUEST_SIGNAL, .subject = guest->id, .number = letter->code},
            NULL, NULL, NULL);
    } else if (letter->kind == LETTER__KIND__CANCEL) {
        guest->is_cancelled = true;
        weir_cancel(pool, guest->id);
    }
}

void guests_on_stream(struct peer *peer, const Letter *letter, struct body body)
{
    const struct guest *guest = find(peer, letter->number);
    if (guest && guest->pipes)
        pipes_on_letter(guest->pipes, letter, body);
}

void guests_lose(struct peer *peer)
{
    // From the newest, so that none starts in the place of one that is ended.
    for (struct list *node = guests.previous; node != &guests; node = node->previous) {
        struct guest *guest = LIST_OWNER(node, struct guest, link);
        if (guest->peer != peer)
            continue;
        close_pipes(guest);
        guest->peer = NULL;

        // An actor that belongs to this pool keeps its state for the callers that remain.
        if (!withdraw(guest) && control->channels.at[guest->channel].key.placement.is_inbound)
            weir_cancel(pool, guest->id);
    }

    free(peer->guests);
    peer->guests = NULL;
    peer->guest_capacity = 0;
}

static void count_idle_holders(uint16_t idle[CHANNELS_MAX])
{
    memset(idle, 0, CHANNELS_MAX * sizeof *idle);
    FOR_EACH_LIVE(worker, control->workers)
        idle[control_worker_channel(control, worker)] += !worker_slot_task(segment, worker);
}

// A guest for which a worker is being prepared has been granted, however long that takes.
static void look_at_waiting(void)
{
    static uint16_t idle[CHANNELS_MAX];
    count_idle_holders(idle);
    next_look_ns = now_ns + LOOK_NS;

    FOR_EACH(struct guest, guest, &guests, link) {
        union task_state state = state_of(guest);
        enum task_phase phase = state.phase;
        bool is_young = now_ns - guest->arrived_ns < PATIENCE_NS;
        bool lacks_input = guest->pipes && !pipes_have_input(guest->pipes);
        if (lacks_input && phase == TASK_RUNNING)
            pipes_ask_for_input(guest->pipes);
        else if (lacks_input && is_young)
            next_look_ns = now_ns + START_LOOK_NS;

        bool is_late =
            guest->deadline_ns && now_ns > guest->deadline_ns && task_has_never_run(state);
        if (phase == TASK_QUEUED && is_late)
            task_move(segment, pool->connection.client, guest->id, state,
                      task_next(state, TASK_FINISHED, 0, WEIR_MISSED_DEADLINE));
        else if (phase == TASK_QUEUED && idle[guest->channel] > 0)
            idle[guest->channel]--;
        else if (phase == TASK_QUEUED && !is_young && !guest->waits &&
                 control->channels.at[guest->channel].obstacle)
            withdraw(guest);
    }
}

// ---- Leaving ------------------------------------------------------------------------------------

static void answer(struct guest *guest, const weir_result *result)
{
    uint64_t read_size = close_pipes(guest);
    weir_group group = guest->queue->request.channel_options.group;
    bool was_ended_here = result->status == WEIR_CANCELLED && !guest->is_cancelled;

    // When the pool ends it cancels what runs; the origin is to see that as the loss of the node.
    if (guest->is_refused ||
        (was_ended_here && group && weir_group_wait(pool, group, 0) == WEIR_ENOENT)) {
        SEND(guest->peer, REFUSAL, .number = guest->flight, .size = read_size,
             .retries = result->attempts - 1, .status = guest->was_preempted ? STATUS_PREEMPTED : 0,
             .waits = control->phase != POOL_ENDED);
    } else if (!was_ended_here || control->phase != POOL_ENDED) {
        bool has_message = result->status != WEIR_DONE &&
                           strcmp(result->message, status_name(result->status)) != 0;
        const Letter *letter =
            LETTER(RESULT, .number = guest->flight, .status = result->status, .code = result->code,
                   .retries = result->attempts - 1, .stay_ns = now_ns - guest->arrived_ns,
                   .size = read_size, .stream = result->stderr_size > 0,
                   .text = has_message ? (char *)result->message : NULL);
        size_t size =
            result->size + (result->stderr_size ? result->stderr_size + sizeof(uint64_t) : 0);
        memcpy(peer_write(guest->peer, letter, size), result->data, size);
    }
    guest->peer->guests[guest->flight] = NULL;
}

static void depart(struct guest *guest, const weir_result *result)
{
    if (guest->peer)
        answer(guest, result);
    guest_queue_release(guest->queue);
    list_remove(&guest->link);
    free(guest);
}

// In order: once one finds no room, the rest of its queue's wait for the next round.
static void submit_kept_offers(void)
{
    FOR_EACH_SAFELY(struct guest, guest, &guests, link) {
        struct kept_letter *offer = guest->offer;
        if (!offer || guest->queue->full_ns == now_ns)
            continue;

        int error = guest->is_refused ? WEIR_ECLOSED : submit(guest, &offer->letter, offer->body);
        if (error_is_lack_of_room(error)) {
            guest->queue->full_ns = now_ns;
            continue;
        }

        guest->offer = NULL;
        guest->queue->kept_count--;
        if (error)
            depart(guest, &(weir_result){.status = WEIR_NOT_STARTED,
                                         .data = "",
                                         .message = error_detail(),
                                         .attempts = (int)offer->letter.retries + 1});
        free(offer);
    }
    guests_announce();
}

static void send_results(void)
{
    static weir_result results[RESULTS_AT_ONCE];
    int count = weir_wait_any(pool, 0, results, RESULTS_AT_ONCE);
    if (count < 0 && control->phase != POOL_ENDED)
        gateway_fail();

    for (const weir_result *result = results; result < results + MAX(count, 0); result++) {
        struct guest *guest =
            (struct guest *)(uintptr_t)result->tag; // NOLINT(performance-no-int-to-ptr)
        depart(guest, result);
        weir_release(pool, result->task);
    }

    if (count == RESULTS_AT_ONCE)
        gateway_wake_by(now_ns);
}

void guests_tend(void)
{
    if (guests_exist() && now_ns >= next_look_ns) {
        submit_kept_offers();
        look_at_waiting();
    }
    if (guests_exist())
        send_results();
    if (guests_exist())
        gateway_wake_by(next_look_ns);
}
