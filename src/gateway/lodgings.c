#include "gateway/lodgings.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "client/handle.h"
#include "gateway/annexes.h"
#include "gateway/gateway.h"
#include "gateway/terms.h"

#define EXPIRY_NS (2 * SECOND_NS)
#define LOOK_NS (5 * MILLISECOND_NS)

struct lodging {
    struct list link;
    struct peer *peer;
    uint64_t number;
    weir_group group;
    enum { LODGING_ASKED, LODGING_PREPARED, LODGING_COMMITTED } state;
    int64_t asked_ns;
};

static struct list lodgings = {&lodgings, &lodgings};
static int64_t next_look_ns;

static struct lodging *find(const struct peer *peer, uint64_t number)
{
    FOR_EACH(struct lodging, lodging, &lodgings, link)
        if (lodging->peer == peer && lodging->number == number)
            return lodging;
    return NULL;
}

weir_group lodgings_find(const struct peer *peer, uint64_t number)
{
    const struct lodging *lodging = find(peer, number);
    return lodging ? lodging->group : 0;
}

static void remove_lodging(struct lodging *lodging)
{
    weir_group_remove(pool, lodging->group);
    list_remove(&lodging->link);
    free(lodging);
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

void lodgings_on_prepare(struct peer *peer, const Letter *letter, struct body body)
{
    (void)body;
    weir_group group;
    if (!peer_is_welcome(peer) || open_group(letter->terms, &group) < 0) {
        SEND(peer, EVICTED, .number = letter->number);
        return;
    }

    struct lodging *lodging = gateway_allocate(sizeof *lodging);
    *lodging = (struct lodging){
        .peer = peer, .number = letter->number, .group = group, .asked_ns = now_ns};
    list_append(&lodgings, &lodging->link);
    next_look_ns = 0;
}

void lodgings_on_verdict(struct peer *peer, const Letter *letter, struct body body)
{
    (void)body;
    struct lodging *lodging = find(peer, letter->number);
    if (lodging && letter->kind == LETTER__KIND__COMMIT)
        lodging->state = LODGING_COMMITTED;
    else if (lodging)
        remove_lodging(lodging);
}

void lodgings_lose(struct peer *peer)
{
    FOR_EACH_SAFELY(struct lodging, lodging, &lodgings, link)
        if (lodging->peer == peer)
            remove_lodging(lodging);
}

static bool has_expired(const struct lodging *lodging)
{
    int64_t limit_ns = lodging->state == LODGING_ASKED ? PATIENCE_NS : EXPIRY_NS;
    return lodging->state != LODGING_COMMITTED && now_ns - lodging->asked_ns > limit_ns;
}

static void tend(struct lodging *lodging)
{
    bool is_reserved = weir_group_wait(pool, lodging->group, 0) > 0;
    if (is_reserved && lodging->state == LODGING_ASKED) {
        lodging->state = LODGING_PREPARED;
        SEND(lodging->peer, PREPARED, .number = lodging->number);
    }

    bool was_preempted = !is_reserved && lodging->state != LODGING_ASKED;
    if (was_preempted || has_expired(lodging)) {
        SEND(lodging->peer, EVICTED, .number = lodging->number, .waits = was_preempted);
        remove_lodging(lodging);
    } else if (lodging->state == LODGING_ASKED) {
        gateway_wake_by(next_look_ns);
    }
}

void lodgings_tend(void)
{
    if (now_ns < next_look_ns)
        return;

    next_look_ns = now_ns + LOOK_NS;
    FOR_EACH_SAFELY(struct lodging, lodging, &lodgings, link)
        tend(lodging);
}
