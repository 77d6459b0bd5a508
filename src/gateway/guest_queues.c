#include "gateway/guest_queues.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/file.h"
#include "client/handle.h"
#include "gateway/gateway.h"
#include "gateway/guest_bundles.h"
#include "gateway/guests.h"
#include "gateway/terms.h"

#define LOOK_NS (10 * MILLISECOND_NS)

static int64_t next_look_ns;

struct guest_queue *guest_queues_find(struct peer *peer, uint64_t number)
{
    FOR_EACH(struct guest_queue, guest_queue, &peer->guest_queues, in_peer)
        if (guest_queue->number == number)
            return guest_queue;
    return NULL;
}

int guest_queue_open(struct guest_queue *guest_queue, const int streams[3], weir_queue **queue)
{
    struct fds fds = {1, {guest_queue->identity}};
    for (int i = 0; streams && i < 3; i++)
        fds.at[fds.count++] = streams[i];

    uint64_t id;
    return connection_ask(&pool->connection, &guest_queue->request, &fds, &id, NULL)
               ?: queue_adopt(pool, id, queue);
}

void guest_queue_release(struct guest_queue *guest_queue)
{
    if (--guest_queue->references > 0)
        return;
    file_close(&guest_queue->identity);
    free(guest_queue);
}

static void close_queue(struct guest_queue *guest_queue)
{
    list_remove(&guest_queue->in_peer);
    guests_withdraw_all(guest_queue);
    weir_queue_close(guest_queue->queue);
    guest_queue_release(guest_queue);
}

static int admit(struct guest_queue *guest_queue, const Terms *terms, int *lack)
{
    if (!peer_is_welcome(guest_queue->peer))
        return error_set(WEIR_ECLOSED, "its node is draining");

    int error = terms_read(terms, &guest_queue->request);
    if (error)
        return error;
    if (terms->guest_bundle) {
        guest_queue->request.wishes.group =
            guest_bundles_find(guest_queue->peer, terms->guest_bundle);
        if (!guest_queue->request.wishes.group)
            return error_set(WEIR_EAGAIN, "its bundle has gone");
    }

    guest_queue->streams = terms->streams;
    guest_queue->identity = terms_admit(terms, lack);
    if (guest_queue->identity < 0)
        return guest_queue->identity;
    *lack = 0;
    return guest_queue->streams ? 0 : guest_queue_open(guest_queue, NULL, &guest_queue->queue);
}

void guest_queues_on_open(struct peer *peer, const Letter *letter, struct body body)
{
    (void)body;
    struct guest_queue *guest_queue = gateway_allocate(sizeof *guest_queue);
    *guest_queue = (struct guest_queue){.peer = peer,
                                        .number = letter->number,
                                        .request.kind = REQUEST_OPEN_QUEUE,
                                        .identity = -1,
                                        .references = 1,
                                        .opened_ns = now_ns};

    int lack = 0;
    int error = admit(guest_queue, letter->terms, &lack);
    if (error) {
        SEND(peer, BARRED, .number = letter->number, .text = (char *)error_detail(), .code = lack,
             .waits = error == WEIR_EAGAIN);
        guest_queue_release(guest_queue);
        return;
    }

    // One that is in a bundle, or is there already, needs no more room.
    const struct wishes *wishes = &guest_queue->request.wishes;
    list_append(peer->guest_queues.next,
                &guest_queue->in_peer); // the newest are the likeliest to be used
    guest_queue->is_anchor = guest_queue->queue && wishes->actor && !wishes->only_joins;
    guest_queue->is_granted = !guest_queue->is_anchor || wishes->group;
    if (guest_queue->is_granted)
        SEND(peer, OPENED, .number = guest_queue->number);
    if (guest_queue->is_anchor)
        next_look_ns = 0;
}

void guest_queues_on_close(struct peer *peer, const Letter *letter, struct body body)
{
    (void)body;
    struct guest_queue *guest_queue = guest_queues_find(peer, letter->number);
    if (guest_queue)
        close_queue(guest_queue);
}

void guest_queues_lose(struct peer *peer)
{
    FOR_EACH_SAFELY(struct guest_queue, guest_queue, &peer->guest_queues, in_peer)
        close_queue(guest_queue);
}

static bool has_lease(channel_id channel)
{
    FOR_EACH_LIVE(worker, books->workers)
        if (books->workers.at[worker].channel == channel)
            return true;
    return false;
}

static void tend_anchor(struct guest_queue *guest_queue)
{
    channel_id channel = guest_queue->queue->channel;
    const struct actor_entry *actor = &books->actors.at[books->channels.at[channel].key.actor];
    int deaths = actor->deaths;

    if (!guest_queue->is_granted && (deaths > 0 || has_lease(channel))) {
        guest_queue->is_granted = true;
        SEND(guest_queue->peer, OPENED, .number = guest_queue->number);
    }

    if (deaths != guest_queue->deaths) {
        char epitaph[MESSAGE_SIZE] = "";
        memcpy(epitaph, actor->last_death, sizeof epitaph - 1);
        char *cause = strstr(epitaph, ": ");
        guest_queue->deaths = deaths;
        SEND(guest_queue->peer, DEATHS, .number = guest_queue->number, .code = deaths,
             .text = cause ? cause + 2 : epitaph);
    }

    if (!guest_queue->is_granted && now_ns - guest_queue->opened_ns > PATIENCE_NS) {
        SEND(guest_queue->peer, BARRED, .number = guest_queue->number, .waits = true);
        close_queue(guest_queue);
    } else if (!guest_queue->is_granted) {
        gateway_wake_by(next_look_ns);
    }
}

void guest_queues_tend(void)
{
    if (now_ns < next_look_ns)
        return;

    next_look_ns = now_ns + LOOK_NS;
    FOR_EACH_PEER(peer)
        FOR_EACH_SAFELY(struct guest_queue, guest_queue, &peer->guest_queues, in_peer)
            if (guest_queue->is_anchor)
                tend_anchor(guest_queue);
}
