#include "gateway/dispatch/messages.h"

#include <stdio.h>
#include <string.h>

#include "gateway/admin/requests.h"
#include "gateway/core/gateway.h"
#include "gateway/inbound/bundles.h"
#include "gateway/inbound/queues.h"
#include "gateway/inbound/tasks.h"
#include "gateway/outbound/groups.h"
#include "gateway/outbound/routes.h"
#include "gateway/outbound/tasks.h"

static message_handler *const handlers[] = {
    [MESSAGE__KIND__OPEN] = inbound_queues_on_open,
    [MESSAGE__KIND__CLOSE] = inbound_queues_on_close,
    [MESSAGE__KIND__OFFER] = inbound_tasks_on_offer,
    [MESSAGE__KIND__RECALL] = inbound_tasks_on_order,
    [MESSAGE__KIND__CANCEL] = inbound_tasks_on_order,
    [MESSAGE__KIND__SIGNAL] = inbound_tasks_on_order,
    [MESSAGE__KIND__INPUT] = inbound_tasks_on_stream,
    [MESSAGE__KIND__WRITTEN] = inbound_tasks_on_stream,
    [MESSAGE__KIND__PREPARE] = inbound_bundles_on_prepare,
    [MESSAGE__KIND__COMMIT] = inbound_bundles_on_verdict,
    [MESSAGE__KIND__RELEASE] = inbound_bundles_on_verdict,
    [MESSAGE__KIND__WHY] = inquiries_on_question,
    [MESSAGE__KIND__DEMAND] = inquiries_on_question,

    [MESSAGE__KIND__OPENED] = routes_on_news,
    [MESSAGE__KIND__REFUSED] = routes_on_news,
    [MESSAGE__KIND__DEATHS] = routes_on_news,
    [MESSAGE__KIND__REFUSAL] = outbound_tasks_on_answer,
    [MESSAGE__KIND__RESULT] = outbound_tasks_on_answer,
    [MESSAGE__KIND__OUTPUT] = outbound_tasks_on_stream,
    [MESSAGE__KIND__WANTED] = outbound_tasks_on_stream,
    [MESSAGE__KIND__PREPARED] = groups_on_news,
    [MESSAGE__KIND__EVICTED] = groups_on_news,
    [MESSAGE__KIND__ANSWER] = inquiries_on_answer,
};

void messages_deliver(void *peer, const Message *message, struct body body)
{
    if ((size_t)message->kind < COUNT_OF(handlers) && handlers[message->kind])
        handlers[message->kind](peer, message, body);
}

void messages_part_with(struct peer *peer, const char *reason)
{
    char cause[MESSAGE_SIZE];
    snprintf(cause, sizeof cause, "it was on node \"%s\", which %s", peer->heartbeat->node, reason);

    outbound_tasks_lose(peer, cause);
    routes_lose(peer, cause);
    groups_lose(peer);
    inbound_tasks_lose(peer);
    inbound_queues_lose(peer);
    inbound_bundles_lose(peer);
}

struct kept_message *message_keep(const Message *message, struct body body)
{
    struct kept_message *kept = gateway_allocate(sizeof *kept + body.size);
    *kept = (struct kept_message){
        *message, {memcpy(kept + 1, body.bytes, body.size), body.size}, now_ns};
    kept->message.base = (ProtobufCMessage){.descriptor = message->base.descriptor};
    kept->message.text = "";
    kept->message.terms = NULL;
    return kept;
}
