#include "gateway/inbound/bundles.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "client/handle.h"
#include "gateway/core/gateway.h"
#include "gateway/inbound/queues.h"
#include "gateway/outbound/terms.h"

#define EXPIRY_NS (2 * SECOND_NS)
#define LOOK_NS (5 * MILLISECOND_NS)

struct inbound_bundle {
    struct list link;
    struct peer *peer;
    uint64_t number;
    weir_group group;
    enum { BUNDLE_ASKED, BUNDLE_PREPARED, BUNDLE_COMMITTED } state;
    int64_t asked_ns;
};

static struct list inbound_bundles = {&inbound_bundles, &inbound_bundles};
static int64_t next_look_ns;

static struct inbound_bundle *find(const struct peer *peer, uint64_t number)
{
    FOR_EACH(struct inbound_bundle, bundle, &inbound_bundles, link)
        if (bundle->peer == peer && bundle->number == number)
            return bundle;
    return NULL;
}

weir_group inbound_bundles_find(const struct peer *peer, uint64_t number)
{
    const struct inbound_bundle *bundle = find(peer, number);
    return bundle ? bundle->group : 0;
}

static void remove_bundle(struct inbound_bundle *bundle)
{
    weir_group_remove(pool, bundle->group);
    list_remove(&bundle->link);
    free(bundle);
}

static int open_group(const Terms *terms, weir_group *group)
{
    struct request request = {.kind = REQUEST_OPEN_GROUP};
    if (terms_read(terms, &request) < 0)
        return WEIR_EINVAL;

    struct fds bundles = {1, {file_seal("weir-bundles", request.needs, strlen(request.needs) + 1)}};
    if (bundles.at[0] < 0)
        return WEIR_EINVAL;

    int error = connection_ask(&pool->connection, &request, &bundles, group, NULL);
    fds_close(&bundles);
    return error;
}

void inbound_bundles_on_prepare(struct peer *peer, const Message *message, struct body body)
{
    (void)body;
    weir_group group;
    if (!peer_is_welcome(peer) || open_group(message->terms, &group) < 0) {
        SEND(peer, EVICTED, .number = message->number);
        return;
    }

    struct inbound_bundle *bundle = gateway_allocate(sizeof *bundle);
    *bundle = (struct inbound_bundle){
        .peer = peer, .number = message->number, .group = group, .asked_ns = now_ns};
    list_append(&inbound_bundles, &bundle->link);
    next_look_ns = 0;
}

void inbound_bundles_on_verdict(struct peer *peer, const Message *message, struct body body)
{
    (void)body;
    struct inbound_bundle *bundle = find(peer, message->number);
    if (bundle && message->kind == MESSAGE__KIND__COMMIT)
        bundle->state = BUNDLE_COMMITTED;
    else if (bundle)
        remove_bundle(bundle);
}

void inbound_bundles_lose(struct peer *peer)
{
    FOR_EACH_SAFELY(struct inbound_bundle, bundle, &inbound_bundles, link)
        if (bundle->peer == peer)
            remove_bundle(bundle);
}

static bool has_expired(const struct inbound_bundle *bundle)
{
    int64_t limit_ns = bundle->state == BUNDLE_ASKED ? TIMEOUT_NS : EXPIRY_NS;
    return bundle->state != BUNDLE_COMMITTED && now_ns - bundle->asked_ns > limit_ns;
}

static void step(struct inbound_bundle *bundle)
{
    bool is_reserved = weir_group_wait(pool, bundle->group, 0) > 0;
    if (is_reserved && bundle->state == BUNDLE_ASKED) {
        bundle->state = BUNDLE_PREPARED;
        SEND(bundle->peer, PREPARED, .number = bundle->number);
    }

    bool was_preempted = !is_reserved && bundle->state != BUNDLE_ASKED;
    if (was_preempted || has_expired(bundle)) {
        SEND(bundle->peer, EVICTED, .number = bundle->number, .waits = was_preempted);
        remove_bundle(bundle);
    } else if (bundle->state == BUNDLE_ASKED) {
        gateway_wake_by(next_look_ns);
    }
}

void inbound_bundles_step(void)
{
    if (now_ns < next_look_ns)
        return;

    next_look_ns = now_ns + LOOK_NS;
    FOR_EACH_SAFELY(struct inbound_bundle, bundle, &inbound_bundles, link)
        step(bundle);
}
