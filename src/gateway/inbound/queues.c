#include "gateway/inbound/queues.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/file.h"
#include "client/queue.h"
#include "gateway/core/gateway.h"
#include "gateway/inbound/bundles.h"
#include "gateway/inbound/tasks.h"
#include "gateway/outbound/terms.h"

#define LOOK_NS (10 * MILLISECOND_NS)

static int64_t next_look_ns;

struct inbound_queue *inbound_queues_find(struct peer *peer, uint64_t number)
{
    FOR_EACH(struct inbound_queue, queue, &peer->inbound_queues, in_peer)
        if (queue->number == number)
            return queue;
    return NULL;
}

int inbound_queue_open(struct inbound_queue *queue, const int streams[3], weir_queue **handle)
{
    struct fds fds = {1, {queue->runtime_env}};
    for (int i = 0; streams && i < 3; i++)
        fds.at[fds.count++] = streams[i];

    uint64_t id;
    return connection_ask(&pool->connection, &queue->request, &fds, &id, NULL)
               ?: queue_adopt(pool, id, handle);
}

void inbound_queue_release(struct inbound_queue *queue)
{
    if (--queue->references > 0)
        return;
    file_close(&queue->runtime_env);
    free(queue);
}

static void close_queue(struct inbound_queue *queue)
{
    list_remove(&queue->in_peer);
    inbound_tasks_withdraw_all(queue);
    weir_queue_close(queue->handle);
    inbound_queue_release(queue);
}

static int admit(struct inbound_queue *queue, const Terms *terms, int *lack)
{
    if (!peer_is_welcome(queue->peer))
        return error_set(WEIR_ECLOSED, "its node is draining");

    int error = terms_read(terms, &queue->request);
    if (error)
        return error;
    if (terms->inbound_bundle) {
        queue->request.channel_options.group =
            inbound_bundles_find(queue->peer, terms->inbound_bundle);
        if (!queue->request.channel_options.group)
            return error_set(WEIR_EAGAIN, "its bundle has gone");
    }

    queue->streams = terms->streams;
    queue->runtime_env = terms_admit(terms, lack);
    if (queue->runtime_env < 0)
        return queue->runtime_env;
    *lack = 0;
    return queue->streams ? 0 : inbound_queue_open(queue, NULL, &queue->handle);
}

void inbound_queues_on_open(struct peer *peer, const Message *message, struct body body)
{
    (void)body;
    struct inbound_queue *queue = gateway_allocate(sizeof *queue);
    *queue = (struct inbound_queue){.peer = peer,
                                    .number = message->number,
                                    .request.kind = REQUEST_OPEN_QUEUE,
                                    .runtime_env = -1,
                                    .references = 1,
                                    .opened_ns = now_ns};

    int lack = 0;
    int error = admit(queue, message->terms, &lack);
    if (error) {
        SEND(peer, REFUSED, .number = message->number, .text = (char *)error_detail(), .code = lack,
             .waits = error == WEIR_EAGAIN);
        inbound_queue_release(queue);
        return;
    }

    // The newest are the likeliest to be used, so they go first.
    list_append(peer->inbound_queues.next, &queue->in_peer);

    // One that is in a bundle, or is there already, needs no more room.
    const struct channel_options *channel_options = &queue->request.channel_options;
    queue->is_hold = queue->handle && channel_options->actor && !channel_options->only_joins;
    queue->is_granted = !queue->is_hold || channel_options->group;
    if (queue->is_granted)
        SEND(peer, OPENED, .number = queue->number);
    if (queue->is_hold)
        next_look_ns = 0;
}

void inbound_queues_on_close(struct peer *peer, const Message *message, struct body body)
{
    (void)body;
    struct inbound_queue *queue = inbound_queues_find(peer, message->number);
    if (queue)
        close_queue(queue);
}

void inbound_queues_lose(struct peer *peer)
{
    FOR_EACH_SAFELY(struct inbound_queue, queue, &peer->inbound_queues, in_peer)
        close_queue(queue);
}

static bool has_lease(channel_id channel)
{
    FOR_EACH_LIVE(worker, control->workers)
        if (control_worker_channel(control, worker) == channel)
            return true;
    return false;
}

static void step_hold(struct inbound_queue *queue)
{
    channel_id channel = queue->handle->channel;
    const struct actor_entry *actor =
        &control->actors.at[channel_actor(&control->channels.at[channel].key)];
    int deaths = actor->deaths;

    if (!queue->is_granted && (deaths > 0 || has_lease(channel))) {
        queue->is_granted = true;
        SEND(queue->peer, OPENED, .number = queue->number);
    }

    if (deaths != queue->deaths) {
        char epitaph[MESSAGE_SIZE] = "";
        memcpy(epitaph, actor->last_death, sizeof epitaph - 1);
        queue->deaths = deaths;
        SEND(queue->peer, DEATHS, .number = queue->number, .code = deaths, .text = epitaph);
    }

    if (!queue->is_granted && now_ns - queue->opened_ns > TIMEOUT_NS) {
        SEND(queue->peer, REFUSED, .number = queue->number, .waits = true);
        close_queue(queue);
    } else if (!queue->is_granted) {
        gateway_wake_by(next_look_ns);
    }
}

void inbound_queues_step(void)
{
    if (now_ns < next_look_ns)
        return;

    next_look_ns = now_ns + LOOK_NS;
    FOR_EACH_PEER(peer)
        FOR_EACH_SAFELY(struct inbound_queue, queue, &peer->inbound_queues, in_peer)
            if (queue->is_hold)
                step_hold(queue);
}
