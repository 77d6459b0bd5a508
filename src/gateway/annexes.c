#include "gateway/annexes.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/file.h"
#include "client/handle.h"
#include "gateway/gateway.h"
#include "gateway/guests.h"
#include "gateway/lodgings.h"
#include "gateway/terms.h"

#define LOOK_NS (10 * MILLISECOND_NS)

static int64_t next_look_ns;

struct annex *annexes_find(struct peer *peer, uint64_t number)
{
    FOR_EACH(struct annex, annex, &peer->annexes, in_peer)
        if (annex->number == number)
            return annex;
    return NULL;
}

int annex_open_queue(struct annex *annex, const int streams[3], weir_queue **queue)
{
    struct fds fds = {1, {annex->identity}};
    for (int i = 0; streams && i < 3; i++)
        fds.at[fds.count++] = streams[i];

    uint64_t id;
    return connection_ask(&pool->connection, &annex->request, &fds, &id, NULL)
               ?: queue_adopt(pool, id, queue);
}

void annex_release(struct annex *annex)
{
    if (--annex->references > 0)
        return;
    file_close(&annex->identity);
    free(annex);
}

static void close_annex(struct annex *annex)
{
    list_remove(&annex->in_peer);
    guests_withdraw_all(annex);
    weir_queue_close(annex->queue);
    annex_release(annex);
}

static int admit(struct annex *annex, const Terms *terms, int *lack)
{
    if (!peer_is_welcome(annex->peer))
        return error_set(WEIR_ECLOSED, "its node is draining");

    int error = terms_read(terms, &annex->request);
    if (error)
        return error;
    if (terms->lodging) {
        annex->request.wishes.group = lodgings_find(annex->peer, terms->lodging);
        if (!annex->request.wishes.group)
            return error_set(WEIR_EAGAIN, "its bundle has gone");
    }

    annex->streams = terms->streams;
    annex->identity = terms_admit(terms, lack);
    if (annex->identity < 0)
        return annex->identity;
    *lack = 0;
    return annex->streams ? 0 : annex_open_queue(annex, NULL, &annex->queue);
}

void annexes_on_open(struct peer *peer, const Letter *letter, struct body body)
{
    (void)body;
    struct annex *annex = gateway_allocate(sizeof *annex);
    *annex = (struct annex){.peer = peer,
                            .number = letter->number,
                            .request.kind = REQUEST_OPEN_QUEUE,
                            .identity = -1,
                            .references = 1,
                            .opened_ns = now_ns};

    int lack = 0;
    int error = admit(annex, letter->terms, &lack);
    if (error) {
        SEND(peer, BARRED, .number = letter->number, .text = (char *)error_detail(), .code = lack,
             .waits = error == WEIR_EAGAIN);
        annex_release(annex);
        return;
    }

    // One that is in a bundle, or is there already, needs no more room.
    const struct wishes *wishes = &annex->request.wishes;
    list_append(peer->annexes.next, &annex->in_peer); // the newest are the likeliest to be used
    annex->is_anchor = annex->queue && wishes->actor && !wishes->only_joins;
    annex->is_granted = !annex->is_anchor || wishes->group;
    if (annex->is_granted)
        SEND(peer, OPENED, .number = annex->number);
    if (annex->is_anchor)
        next_look_ns = 0;
}

void annexes_on_close(struct peer *peer, const Letter *letter, struct body body)
{
    (void)body;
    struct annex *annex = annexes_find(peer, letter->number);
    if (annex)
        close_annex(annex);
}

void annexes_lose(struct peer *peer)
{
    FOR_EACH_SAFELY(struct annex, annex, &peer->annexes, in_peer)
        close_annex(annex);
}

static bool has_lease(channel_id channel)
{
    FOR_EACH_LIVE(worker, books->workers)
        if (books->workers.at[worker].channel == channel)
            return true;
    return false;
}

static void tend_anchor(struct annex *annex)
{
    channel_id channel = annex->queue->channel;
    const struct actor_entry *actor = &books->actors.at[books->channels.at[channel].key.actor];
    int deaths = actor->deaths;

    if (!annex->is_granted && (deaths > 0 || has_lease(channel))) {
        annex->is_granted = true;
        SEND(annex->peer, OPENED, .number = annex->number);
    }

    if (deaths != annex->deaths) {
        char epitaph[MESSAGE_SIZE] = "";
        memcpy(epitaph, actor->last_death, sizeof epitaph - 1);
        char *cause = strstr(epitaph, ": ");
        annex->deaths = deaths;
        SEND(annex->peer, DEATHS, .number = annex->number, .code = deaths,
             .text = cause ? cause + 2 : epitaph);
    }

    if (!annex->is_granted && now_ns - annex->opened_ns > PATIENCE_NS) {
        SEND(annex->peer, BARRED, .number = annex->number, .waits = true);
        close_annex(annex);
    } else if (!annex->is_granted) {
        gateway_wake_by(next_look_ns);
    }
}

void annexes_tend(void)
{
    if (now_ns < next_look_ns)
        return;

    next_look_ns = now_ns + LOOK_NS;
    FOR_EACH_PEER(peer)
        FOR_EACH_SAFELY(struct annex, annex, &peer->annexes, in_peer)
            if (annex->is_anchor)
                tend_anchor(annex);
}
