#include "gateway/guest_bundles.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "client/handle.h"
#include "gateway/gateway.h"
#include "gateway/guest_queues.h"
#include "gateway/terms.h"

#define EXPIRY_NS (2 * SECOND_NS)
#define LOOK_NS (5 * MILLISECOND_NS)

struct guest_bundle {
    struct list link;
    struct peer *peer;
    uint64_t number;
    weir_group group;
    enum { BUNDLE_ASKED, BUNDLE_PREPARED, BUNDLE_COMMITTED } state;
    int64_t asked_ns;
};

static struct list guest_bundles = {&guest_bundles, &guest_bundles};
static int64_t next_look_ns;

static struct guest_bundle *find(const struct peer *peer, uint64_t number)
{
    FOR_EACH(struct guest_bundle, bundle, &guest_bundles, link)
        if (bundle->peer == peer && bundle->number == number)
            return bundle;
    return NULL;
}

weir_group guest_bundles_find(const struct peer *peer, uint64_t number)
{
    const struct guest_bundle *bundle = find(peer, number);
    return bundle ? bundle->group : 0;
}

static void remove_bundle(struct guest_bundle *bundle)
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

void guest_bundles_on_prepare(struct peer *peer, const Letter *letter, struct body body)
{
    (void)body;
    weir_group group;
    if (!peer_is_welcome(peer) || open_group(letter->terms, &group) < 0) {
        SEND(peer, EVICTED, .number = letter->number);
        return;
    }

    struct guest_bundle *bundle = gateway_allocate(sizeof *bundle);
    *bundle = (struct guest_bundle){
        .peer = peer, .number = letter->number, .group = group, .asked_ns = now_ns};
    list_append(&guest_bundles, &bundle->link);
    next_look_ns = 0;
}

void guest_bundles_on_verdict(struct peer *peer, const Letter *letter, struct body body)
{
    (void)body;
    struct guest_bundle *bundle = find(peer, letter->number);
    if (bundle && letter->kind == LETTER__KIND__COMMIT)
        bundle->state = BUNDLE_COMMITTED;
    else if (bundle)
        remove_bundle(bundle);
}

void guest_bundles_lose(struct peer *peer)
{
    FOR_EACH_SAFELY(struct guest_bundle, bundle, &guest_bundles, link)
        if (bundle->peer == peer)
            remove_bundle(bundle);
}

static bool has_expired(const struct guest_bundle *bundle)
{
    int64_t limit_ns = bundle->state == BUNDLE_ASKED ? PATIENCE_NS : EXPIRY_NS;
    return bundle->state != BUNDLE_COMMITTED && now_ns - bundle->asked_ns > limit_ns;
}

static void tend(struct guest_bundle *bundle)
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

void guest_bundles_tend(void)
{
    if (now_ns < next_look_ns)
        return;

    next_look_ns = now_ns + LOOK_NS;
    FOR_EACH_SAFELY(struct guest_bundle, bundle, &guest_bundles, link)
        tend(bundle);
}
