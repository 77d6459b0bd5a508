#include "gateway/stakes.h"

#include <sodium.h>

#include "gateway/gateway.h"
#include "gateway/heartbeat.h"
#include "gateway/terms.h"

enum { PAUSE_DOUBLINGS_MAX = 3 };

enum stake_state { STAKE_NONE, STAKE_ASKED, STAKE_PREPARED, STAKE_HELD };

struct stake {
    enum stake_state state;
    struct home home;
    struct amounts needs;
};

struct stakes {
    struct outlet *outlet;
    unsigned count;
    unsigned min;
    unsigned placed; // as the scheduler was last told
    bool has_failed; // the present round
    unsigned failures;
    int64_t pause_until_ns;
    struct stake at[];
};

// Those whose permit the gateway has.
static struct stakes *by_group[GROUPS_MAX];

static const struct group_entry *entry_of(const struct outlet *group)
{
    return &books->groups.at[group->key.group];
}

struct home stakes_home(const struct outlet *outlet)
{
    const struct stakes *stakes = by_group[outlet->key.group];
    const struct stake *stake =
        stakes && outlet->key.bundle < stakes->count ? &stakes->at[outlet->key.bundle] : NULL;
    return stake && stake->state == STAKE_HELD ? stake->home : (struct home){0};
}

static void release(struct stake *stake)
{
    if (stake->state == STAKE_NONE)
        return;
    SEND(stake->home.peer, RELEASE, .number = stake->home.lodging);
    view_count(&stake->home.peer->view, &stake->needs, -1, -1);
    stake->state = STAKE_NONE;
}

static void release_from(struct stakes *stakes, unsigned first)
{
    for (unsigned i = first; i < stakes->count; i++)
        release(&stakes->at[i]);
}

static unsigned count_in(const struct stakes *stakes, enum stake_state state)
{
    unsigned count = 0;
    for (unsigned i = 0; i < stakes->count; i++)
        count += stakes->at[i].state == state;
    return count;
}

// ---- Planning -----------------------------------------------------------------------------------

static struct site sites[NODES_MAX];

// With `stakes` NULL, as if all the nodes were empty.
static int list_sites(const struct outlet *group, const struct stakes *stakes)
{
    int count = 0;
    FOR_EACH_PEER(peer) {
        bool is_open = stakes ? peer_is_open(peer) : peer_takes_work(peer);
        struct site *site = &sites[count];
        *site = (struct site){.node = peer,
                              .has_gpus = peer->view.total.of[RESOURCE_GPU] > 0,
                              .is_local = peer == self};
        if (is_open && outlet_allows(group, peer) &&
            (!stakes || heartbeat_cap_room(peer, group->class_name) > 0))
            site->room = stakes ? view_room(&peer->view) : peer->view.total;

        for (unsigned i = 0; stakes && i < stakes->count; i++)
            site->bundle_count +=
                stakes->at[i].state == STAKE_HELD && stakes->at[i].home.peer == peer;
        count++;
    }
    return count;
}

bool stakes_could_fit(const struct outlet *group)
{
    const struct amounts *bundles[BUNDLES_MAX];
    struct site *homes[BUNDLES_MAX];
    int count = (int)MIN(entry_of(group)->min, BUNDLES_MAX);
    for (int i = 0; i < count; i++)
        bundles[i] = &entry_of(group)->needs[i];
    return spill_place_bundles(group->key.placement.strategy, bundles, count, sites,
                               list_sites(group, NULL), homes);
}

// All that the minimum lacks, or else the next bundle.
static int list_missing(struct stakes *stakes, struct stake **missing,
                        const struct amounts **bundles)
{
    int count = 0;
    for (unsigned i = 0; i < stakes->count && (i < stakes->min || count == 0); i++) {
        if (stakes->at[i].state != STAKE_NONE)
            continue;
        missing[count] = &stakes->at[i];
        bundles[count++] = &stakes->at[i].needs;
    }
    return count;
}

static void prepare(struct stakes *stakes, struct stake *stake, struct peer *peer)
{
    static uint64_t last_number;
    char needs[NEEDS_TEXT_SIZE];
    Terms terms = terms_of(stakes->outlet, &stake->needs, needs);

    stake->state = STAKE_ASKED;
    stake->home = (struct home){peer, ++last_number};
    view_count(&peer->view, &stake->needs, 1, 1);
    SEND(peer, PREPARE, .number = stake->home.lodging, .terms = &terms);
}

static void begin_round(struct stakes *stakes)
{
    struct outlet *group = stakes->outlet;
    struct stake *missing[BUNDLES_MAX];
    const struct amounts *bundles[BUNDLES_MAX];
    struct site *homes[BUNDLES_MAX];

    int count = list_missing(stakes, missing, bundles);
    stakes->pause_until_ns = group->review_ns;
    if (count == 0 || !spill_place_bundles(group->key.placement.strategy, bundles, count, sites,
                                           list_sites(group, stakes), homes))
        return;

    if (group->permits == 0)
        outlet_set_permits(group, 1, 0);
    for (int i = 0; i < count && group->permits > 0; i++)
        prepare(stakes, missing[i], homes[i]->node);
    by_group[group->key.group] = group->permits > 0 ? stakes : NULL;
}

static void end_round(struct stakes *stakes)
{
    for (struct stake *stake = stakes->at; stake < stakes->at + stakes->count; stake++) {
        if (stake->state == STAKE_PREPARED && stakes->has_failed) {
            release(stake);
        } else if (stake->state == STAKE_PREPARED) {
            stake->state = STAKE_HELD;
            SEND(stake->home.peer, COMMIT, .number = stake->home.lodging);
        }
    }

    stakes->failures = stakes->has_failed ? stakes->failures + 1 : 0;
    int64_t longest_us =
        (membership->heartbeat_ns << MIN(stakes->failures, PAUSE_DOUBLINGS_MAX)) / MICROSECOND_NS;
    stakes->pause_until_ns =
        stakes->has_failed ? now_ns + randombytes_uniform(longest_us) * MICROSECOND_NS : 0;
    stakes->has_failed = false;
    gateway_wake_by(now_ns);
}

// ---- Keeping ------------------------------------------------------------------------------------

static struct stakes *create(struct outlet *group)
{
    const struct group_entry *entry = entry_of(group);
    unsigned count = MIN(entry->count, BUNDLES_MAX);
    struct stakes *stakes = gateway_allocate(sizeof *stakes + count * sizeof *stakes->at);
    stakes->outlet = group;
    stakes->count = count;
    stakes->min = entry->min;
    for (unsigned i = 0; i < count; i++)
        stakes->at[i].needs = entry->needs[i];
    return stakes;
}

// With nothing held or asked for, the permit goes back, and the scheduler may try again here.
static void tell_scheduler(struct stakes *stakes)
{
    unsigned placed = 0;
    while (placed < stakes->count && stakes->at[placed].state == STAKE_HELD)
        placed++;
    if (placed != stakes->placed)
        outlet_set_placed(stakes->outlet, placed);
    stakes->placed = placed;

    if (stakes->outlet->permits > 0 && count_in(stakes, STAKE_NONE) == stakes->count) {
        by_group[stakes->outlet->key.group] = NULL;
        outlet_set_permits(stakes->outlet, 0, 0);
    }
}

void stakes_tend(struct outlet *group)
{
    struct stakes *stakes = group->stakes = group->stakes ?: create(group);
    bool is_removed = entry_of(group)->id == 0;
    bool is_asking = count_in(stakes, STAKE_ASKED) > 0;

    if (is_removed)
        release_from(stakes, 0);
    else if (!is_asking && (stakes->has_failed || count_in(stakes, STAKE_PREPARED) > 0))
        end_round(stakes);
    else if (!is_asking && now_ns >= stakes->pause_until_ns && entry_of(group)->reserved == 0 &&
             outlet_obstacle(group))
        begin_round(stakes);
    tell_scheduler(stakes);
}

// Under preemption a group loses its surplus from the last, and its minimum whole.
static void take_away(struct stakes *stakes, struct stake *stake, bool was_preempted)
{
    unsigned index = stake - stakes->at;
    stakes->has_failed |= stake->state != STAKE_HELD || was_preempted;
    if (stake->state == STAKE_HELD && was_preempted)
        release_from(stakes, index < stakes->min ? 0 : index);
    release(stake);
}

// With no letter, the peer has been lost.
static void take_news(const struct peer *peer, const Letter *letter)
{
    for (uint32_t group = 1; group < books->groups.end; group++) {
        struct stakes *stakes = by_group[group];
        for (unsigned i = 0; stakes && i < stakes->count; i++) {
            struct stake *stake = &stakes->at[i];
            if (stake->state == STAKE_NONE || stake->home.peer != peer ||
                (letter && stake->home.lodging != letter->number))
                continue;

            if (!letter || letter->kind == LETTER__KIND__EVICTED)
                take_away(stakes, stake, letter && letter->waits);
            else if (stake->state == STAKE_ASKED)
                stake->state = STAKE_PREPARED;
        }
    }
}

void stakes_on_news(struct peer *peer, const Letter *letter, struct body body)
{
    (void)body;
    take_news(peer, letter);
}

void stakes_lose(struct peer *peer)
{
    take_news(peer, NULL);
}
