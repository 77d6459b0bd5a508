#include "gateway/letters.h"

#include <stdio.h>
#include <string.h>

#include "gateway/flights.h"
#include "gateway/gateway.h"
#include "gateway/groups.h"
#include "gateway/guest_bundles.h"
#include "gateway/guest_queues.h"
#include "gateway/guests.h"
#include "gateway/inquiries.h"
#include "gateway/routes.h"

static letter_handler *const handlers[] = {
    [LETTER__KIND__OPEN] = guest_queues_on_open,
    [LETTER__KIND__CLOSE] = guest_queues_on_close,
    [LETTER__KIND__OFFER] = guests_on_offer,
    [LETTER__KIND__RECALL] = guests_on_order,
    [LETTER__KIND__CANCEL] = guests_on_order,
    [LETTER__KIND__SIGNAL] = guests_on_order,
    [LETTER__KIND__INPUT] = guests_on_stream,
    [LETTER__KIND__WRITTEN] = guests_on_stream,
    [LETTER__KIND__PREPARE] = guest_bundles_on_prepare,
    [LETTER__KIND__COMMIT] = guest_bundles_on_verdict,
    [LETTER__KIND__RELEASE] = guest_bundles_on_verdict,
    [LETTER__KIND__WHY] = inquiries_on_question,
    [LETTER__KIND__DEMAND] = inquiries_on_question,

    [LETTER__KIND__OPENED] = routes_on_news,
    [LETTER__KIND__BARRED] = routes_on_news,
    [LETTER__KIND__DEATHS] = routes_on_news,
    [LETTER__KIND__REFUSAL] = flights_on_answer,
    [LETTER__KIND__RESULT] = flights_on_answer,
    [LETTER__KIND__OUTPUT] = flights_on_stream,
    [LETTER__KIND__WANTED] = flights_on_stream,
    [LETTER__KIND__PREPARED] = groups_on_news,
    [LETTER__KIND__EVICTED] = groups_on_news,
    [LETTER__KIND__ANSWER] = inquiries_on_answer,
};

void letters_deliver(void *peer, const Letter *letter, struct body body)
{
    if ((size_t)letter->kind < COUNT_OF(handlers) && handlers[letter->kind])
        handlers[letter->kind](peer, letter, body);
}

void letters_part_with(struct peer *peer, const char *reason)
{
    char cause[MESSAGE_SIZE];
    snprintf(cause, sizeof cause, "it was on node \"%s\", which %s", peer->heartbeat->node, reason);

    flights_lose(peer, cause);
    routes_lose(peer, cause);
    groups_lose(peer);
    guests_lose(peer);
    guest_queues_lose(peer);
    guest_bundles_lose(peer);
}

struct kept_letter *letter_keep(const Letter *letter, struct body body)
{
    struct kept_letter *kept = gateway_allocate(sizeof *kept + body.size);
    *kept =
        (struct kept_letter){*letter, {memcpy(kept + 1, body.bytes, body.size), body.size}, now_ns};
    kept->letter.base = (ProtobufCMessage){.descriptor = letter->base.descriptor};
    kept->letter.text = "";
    kept->letter.terms = NULL;
    return kept;
}
