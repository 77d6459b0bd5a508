#include "gateway/inbound/tasks.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "client/handle.h"
#include "gateway/core/gateway.h"
#include "gateway/stdio/pipes.h"
#include "shm/channel.h"
#include "shm/envelope.h"
#include "shm/worker_slot.h"

#define LOOK_NS (10 * MILLISECOND_NS)
#define START_LOOK_NS MILLISECOND_NS

enum { RESULTS_AT_ONCE = 256 };

struct inbound_task {
    struct list link;  // oldest first
    struct peer *peer; // NULL once it has been lost
    struct inbound_queue *queue;
    uint64_t outbound_task;
    weir_task id;
    channel_id channel;
    int64_t arrived_ns;
    int64_t deadline_ns; // by when it must start, or 0
    struct pipes *pipes;
    struct kept_message *offer; // until there is room to submit it; it has no id meanwhile
    bool waits;                 // for as long as it takes
    bool is_refused;
    bool was_preempted;
    bool is_cancelled;
};

static struct list inbound_tasks = {&inbound_tasks, &inbound_tasks};
static int64_t next_look_ns;
static channel_id unannounced;

bool inbound_tasks_exist(void)
{
    return !list_is_empty(&inbound_tasks);
}

static struct inbound_task *find(const struct peer *peer, uint64_t outbound_task)
{
    return outbound_task < peer->inbound_task_capacity ? peer->inbound_tasks[outbound_task] : NULL;
}

weir_task inbound_tasks_find(const struct peer *peer, uint64_t outbound_task)
{
    const struct inbound_task *inbound_task = find(peer, outbound_task);
    return inbound_task ? inbound_task->id : 0;
}

static union task_state state_of(const struct inbound_task *inbound_task)
{
    return task_look_up(segment, inbound_task->id);
}

// Returns how much of its stdin the command has read.
static uint64_t close_pipes(struct inbound_task *inbound_task)
{
    uint64_t read_size = inbound_task->pipes ? pipes_close(inbound_task->pipes) : 0;
    inbound_task->pipes = NULL;
    return read_size;
}

// ---- Arriving -----------------------------------------------------------------------------------

void inbound_tasks_announce(void)
{
    if (unannounced)
        channel_alert(segment, unannounced);
    unannounced = 0;
}

static int submit_to(weir_queue *handle, struct inbound_task *inbound_task, const Message *message,
                     struct body envelope)
{
    void *input;
    weir_task_options options = {
        .size = sizeof options, .tag = (uintptr_t)inbound_task, .nonblocking = true};
    weir_task id;
    int error = weir_reserve(handle, envelope.size, &options, &input, &id);
    if (error)
        return error;

    memcpy(input, envelope.bytes, envelope.size);
    task_set_retries(task_at(segment, id), MIN(message->retries, RETRIES_MAX));
    if (unannounced != handle->channel)
        inbound_tasks_announce();
    unannounced = inbound_task->channel = handle->channel;
    error = weir_commit(pool, id, envelope.size);
    if (error)
        weir_release(pool, id);
    else
        inbound_task->id = id;
    return error;
}

static int open_with_pipes(struct inbound_task *inbound_task, struct body envelope,
                           weir_queue **handle)
{
    int ends[3];
    inbound_task->pipes = pipes_open(inbound_task->peer, inbound_task->outbound_task,
                                     inbound_task->queue->streams, envelope, ends);
    int error = ends[STDIN_FILENO] < 0 || ends[STDOUT_FILENO] < 0 || ends[STDERR_FILENO] < 0
                    ? error_system("cannot make the command's streams")
                    : inbound_queue_open(inbound_task->queue, ends, handle);
    file_close(&ends[STDOUT_FILENO]);
    file_close(&ends[STDERR_FILENO]);
    next_look_ns = 0;
    return error;
}

static int submit(struct inbound_task *inbound_task, const Message *message, struct body envelope)
{
    // A worker that found it garbled would have the gateway cut off.
    struct contents contents;
    if (!envelope_read(envelope.bytes, envelope.size, &contents))
        return error_set(WEIR_EINVAL, "the task came garbled");

    inbound_task->deadline_ns =
        contents.deadline_ns ? time_after(inbound_task->arrived_ns, contents.deadline_ns) : 0;
    if (inbound_task->queue->handle)
        return submit_to(inbound_task->queue->handle, inbound_task, message, envelope);

    weir_queue *handle = NULL;
    int error = open_with_pipes(inbound_task, envelope, &handle)
                    ?: submit_to(handle, inbound_task, message, envelope);
    weir_queue_close(handle);
    return error;
}

static void enter(struct inbound_task *inbound_task)
{
    struct peer *peer = inbound_task->peer;
    if (inbound_task->outbound_task >= peer->inbound_task_capacity) {
        size_t capacity = 2 * inbound_task->outbound_task + 1;
        struct inbound_task **table = gateway_allocate(capacity * sizeof(struct inbound_task *));
        for (size_t i = 0; i < peer->inbound_task_capacity; i++)
            table[i] = peer->inbound_tasks[i];
        free(peer->inbound_tasks);
        peer->inbound_tasks = table;
        peer->inbound_task_capacity = capacity;
    }

    peer->inbound_tasks[inbound_task->outbound_task] = inbound_task;
    inbound_task->queue->references++;
    list_append(&inbound_tasks, &inbound_task->link);
    gateway_slot->tasks_hosted += peer != self;
}

void inbound_tasks_on_offer(struct peer *peer, const Message *message, struct body body)
{
    struct inbound_queue *queue = inbound_queues_find(peer, message->route);
    if (message->number >= OUTBOUND_MAX || find(peer, message->number))
        return;
    gateway_set_busy(true);
    if (!queue || !peer_is_welcome(peer)) {
        SEND(peer, REFUSAL, .number = message->number, .waits = !queue);
        return;
    }

    struct inbound_task *inbound_task = gateway_allocate(sizeof *inbound_task);
    *inbound_task = (struct inbound_task){.peer = peer,
                                          .queue = queue,
                                          .outbound_task = message->number,
                                          .arrived_ns = now_ns,
                                          .waits = message->waits};

    // An actor's later calls might be taken, and so overtake one that was refused.
    int error = queue->kept_count > 0 ? WEIR_EAGAIN : submit(inbound_task, message, body);
    if (queue->request.channel_options.actor && error_is_lack_of_room(error)) {
        inbound_task->offer = message_keep(message, body);
        queue->kept_count++;
    }
    if (!error || inbound_task->offer) {
        enter(inbound_task);
        return;
    }

    close_pipes(inbound_task);
    free(inbound_task);
    if (queue->request.channel_options.actor || error == WEIR_ELIMIT || error == WEIR_EINVAL)
        SEND(peer, RESULT, .number = message->number, .status = WEIR_NOT_STARTED,
             .retries = message->retries, .text = (char *)error_detail());
    else
        SEND(peer, REFUSAL, .number = message->number);
}

// ---- While here ---------------------------------------------------------------------------------

// It then comes back as cancelled, among the results.
static bool withdraw(struct inbound_task *inbound_task)
{
    union task_state state = state_of(inbound_task);
    if (inbound_task->offer || (state.phase == TASK_QUEUED &&
                                task_move(segment, pool->connection.client, inbound_task->id, state,
                                          task_next(state, TASK_FINISHED, 0, WEIR_CANCELLED)))) {
        inbound_task->is_refused = true;
        next_look_ns = inbound_task->offer ? 0 : next_look_ns;
        inbound_task->was_preempted = state.status == STATUS_PREEMPTED;
    }
    return inbound_task->is_refused;
}

// From the newest, or an actor could start a call after an earlier one had been withdrawn.
void inbound_tasks_withdraw_all(const struct inbound_queue *queue)
{
    if (queue && queue->references == 1)
        return;

    for (struct list *node = inbound_tasks.previous; node != &inbound_tasks;
         node = node->previous) {
        struct inbound_task *inbound_task = LIST_OWNER(node, struct inbound_task, link);
        if (!queue || inbound_task->queue == queue)
            withdraw(inbound_task);
    }
}

void inbound_tasks_on_order(struct peer *peer, const Message *message, struct body body)
{
    (void)body;
    struct inbound_task *inbound_task = find(peer, message->number);
    if (!inbound_task)
        return;

    // The origin cancels one that is refused after a signal.
    bool only_pauses = message->kind == MESSAGE__KIND__SIGNAL &&
                       (message->code == SIGSTOP || message->code == SIGCONT);
    if (!only_pauses && withdraw(inbound_task))
        return;

    if (message->kind == MESSAGE__KIND__SIGNAL) {
        connection_ask(&pool->connection,
                       &(struct request){.kind = REQUEST_SIGNAL,
                                         .subject = inbound_task->id,
                                         .number = message->code},
                       NULL, NULL, NULL);
    } else if (message->kind == MESSAGE__KIND__CANCEL) {
        inbound_task->is_cancelled = true;
        weir_cancel(pool, inbound_task->id);
    }
}

void inbound_tasks_on_stream(struct peer *peer, const Message *message, struct body body)
{
    const struct inbound_task *inbound_task = find(peer, message->number);
    if (inbound_task && inbound_task->pipes)
        pipes_on_message(inbound_task->pipes, message, body);
}

void inbound_tasks_lose(struct peer *peer)
{
    // From the newest, so that none starts in the place of one that is ended.
    for (struct list *node = inbound_tasks.previous; node != &inbound_tasks;
         node = node->previous) {
        struct inbound_task *inbound_task = LIST_OWNER(node, struct inbound_task, link);
        if (inbound_task->peer != peer)
            continue;
        close_pipes(inbound_task);
        inbound_task->peer = NULL;

        // An actor that belongs to this pool keeps its state for the callers that remain.
        if (!withdraw(inbound_task) &&
            control->channels.at[inbound_task->channel].key.placement.is_inbound)
            weir_cancel(pool, inbound_task->id);
    }

    free(peer->inbound_tasks);
    peer->inbound_tasks = NULL;
    peer->inbound_task_capacity = 0;
}

static void count_idle_holders(uint16_t idle[CHANNELS_MAX])
{
    memset(idle, 0, CHANNELS_MAX * sizeof *idle);
    FOR_EACH_LIVE(worker, control->workers)
        idle[control_worker_channel(control, worker)] += !worker_slot_task(segment, worker);
}

// A inbound task for which a worker is being prepared has been granted, however long that takes.
static void look_at_waiting(void)
{
    static uint16_t idle[CHANNELS_MAX];
    count_idle_holders(idle);
    next_look_ns = now_ns + LOOK_NS;

    FOR_EACH(struct inbound_task, inbound_task, &inbound_tasks, link) {
        union task_state state = state_of(inbound_task);
        enum task_phase phase = state.phase;
        bool is_young = now_ns - inbound_task->arrived_ns < TIMEOUT_NS;
        bool lacks_input = inbound_task->pipes && !pipes_have_input(inbound_task->pipes);
        if (lacks_input && phase == TASK_RUNNING)
            pipes_ask_for_input(inbound_task->pipes);
        else if (lacks_input && is_young)
            next_look_ns = now_ns + START_LOOK_NS;

        bool is_late = inbound_task->deadline_ns && now_ns > inbound_task->deadline_ns &&
                       task_has_never_run(state);
        if (phase == TASK_QUEUED && is_late)
            task_move(segment, pool->connection.client, inbound_task->id, state,
                      task_next(state, TASK_FINISHED, 0, WEIR_MISSED_DEADLINE));
        else if (phase == TASK_QUEUED && idle[inbound_task->channel] > 0)
            idle[inbound_task->channel]--;
        else if (phase == TASK_QUEUED && !is_young && !inbound_task->waits &&
                 control->channels.at[inbound_task->channel].obstacle)
            withdraw(inbound_task);
    }
}

// ---- Leaving ------------------------------------------------------------------------------------

static void answer(struct inbound_task *inbound_task, const weir_result *result)
{
    uint64_t read_size = close_pipes(inbound_task);
    weir_group group = inbound_task->queue->request.channel_options.group;
    bool was_ended_here = result->status == WEIR_CANCELLED && !inbound_task->is_cancelled;

    // When the pool ends it cancels what runs; the origin is to see that as the loss of the node.
    if (inbound_task->is_refused ||
        (was_ended_here && group && weir_group_wait(pool, group, 0) == WEIR_ENOENT)) {
        SEND(inbound_task->peer, REFUSAL, .number = inbound_task->outbound_task, .size = read_size,
             .retries = result->attempts - 1,
             .status = inbound_task->was_preempted ? STATUS_PREEMPTED : 0,
             .waits = control->phase != POOL_ENDED);
    } else if (!was_ended_here || control->phase != POOL_ENDED) {
        bool has_message = result->status != WEIR_DONE &&
                           strcmp(result->message, status_name(result->status)) != 0;
        const Message *message =
            MESSAGE(RESULT, .number = inbound_task->outbound_task, .status = result->status,
                    .code = result->code, .retries = result->attempts - 1,
                    .stay_ns = now_ns - inbound_task->arrived_ns, .size = read_size,
                    .stream = result->stderr_size > 0,
                    .text = has_message ? (char *)result->message : NULL);
        size_t size =
            result->size + (result->stderr_size ? result->stderr_size + sizeof(uint64_t) : 0);
        memcpy(peer_write(inbound_task->peer, message, size), result->data, size);
    }
    inbound_task->peer->inbound_tasks[inbound_task->outbound_task] = NULL;
}

static void depart(struct inbound_task *inbound_task, const weir_result *result)
{
    if (inbound_task->peer)
        answer(inbound_task, result);
    inbound_queue_release(inbound_task->queue);
    list_remove(&inbound_task->link);
    free(inbound_task);
}

// In order: once one finds no room, the rest of its queue's wait for the next round.
static void submit_kept_offers(void)
{
    FOR_EACH_SAFELY(struct inbound_task, inbound_task, &inbound_tasks, link) {
        struct kept_message *offer = inbound_task->offer;
        if (!offer || inbound_task->queue->full_ns == now_ns)
            continue;

        int error = inbound_task->is_refused ? WEIR_ECLOSED
                                             : submit(inbound_task, &offer->message, offer->body);
        if (error_is_lack_of_room(error)) {
            inbound_task->queue->full_ns = now_ns;
            continue;
        }

        inbound_task->offer = NULL;
        inbound_task->queue->kept_count--;
        if (error)
            depart(inbound_task, &(weir_result){.status = WEIR_NOT_STARTED,
                                                .data = "",
                                                .message = error_detail(),
                                                .attempts = (int)offer->message.retries + 1});
        free(offer);
    }
    inbound_tasks_announce();
}

static void send_results(void)
{
    static weir_result results[RESULTS_AT_ONCE];
    int count = weir_wait_any(pool, 0, results, RESULTS_AT_ONCE);
    if (count < 0 && control->phase != POOL_ENDED)
        gateway_fail();

    for (const weir_result *result = results; result < results + MAX(count, 0); result++) {
        struct inbound_task *inbound_task =
            (struct inbound_task *)(uintptr_t)result->tag; // NOLINT(performance-no-int-to-ptr)
        depart(inbound_task, result);
        weir_release(pool, result->task);
    }

    if (count == RESULTS_AT_ONCE)
        gateway_wake_by(now_ns);
}

void inbound_tasks_step(void)
{
    if (inbound_tasks_exist() && now_ns >= next_look_ns) {
        submit_kept_offers();
        look_at_waiting();
    }
    if (inbound_tasks_exist())
        send_results();
    if (inbound_tasks_exist())
        gateway_wake_by(next_look_ns);
}
