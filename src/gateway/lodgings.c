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
    return find(peer, number) ? find(peer, number)->group : 0;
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
    int error = terms_read(terms, &request);
    struct fds bundles = {
        1, {error ? -1 : file_seal("weir-bundles", request.needs, strlen(request.needs) + 1)}};

    error = bundles.at[0] < 0 ? WEIR_EINVAL
                              : connection_ask(&pool->connection, &request, &bundles, group, NULL);
    fds_close(&bundles);
    return error;
}

void lodgings_on_prepare(struct peer *peer, const Letter *letter, struct body body)
{
    (void)body;
    weir_group group;
    if ((books->phase != POOL_OPEN && peer != self) || open_group(letter->terms, &group) < 0) {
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

static void tend(struct lodging *lodging)
{
    bool is_reserved = weir_group_wait(pool, lodging->group, 0) > 0;
    if (is_reserved && lodging->state == LODGING_ASKED) {
        lodging->state = LODGING_PREPARED;
        SEND(lodging->peer, PREPARED, .number = lodging->number);
    }

    int64_t limit_ns = lodging->state == LODGING_ASKED      ? PATIENCE_NS
                       : lodging->state == LODGING_PREPARED ? EXPIRY_NS
                                                            : NEVER_NS;
    bool was_preempted = !is_reserved && lodging->state != LODGING_ASKED;
    if (was_preempted || now_ns - lodging->asked_ns > limit_ns) {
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
