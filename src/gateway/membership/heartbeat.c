#include "gateway/membership/heartbeat.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "client/handle.h"
#include "gateway/core/gateway.h"
#include "gateway/membership/load.h"
#include "gateway/outbound/routes.h"
#include "gateway/transport/broker.h"

#define LISTENING_NS (120 * MILLISECOND_NS) // for a namesake, before joining
#define INTERVAL_MAX_NS (60 * SECOND_NS)

enum { LOOKS_PER_BEAT = 4 };

// The local numbers of resources, by which the views go.
static char resource_names[RESOURCES_MAX][RESOURCE_NAME_SIZE];

static Heartbeat__Phase phase = HEARTBEAT__PHASE__JOINING;
static struct pool_load pool_load;

// ---- Hearing ------------------------------------------------------------------------------------

static bool is_name(const char *text, size_t size)
{
    return strlen(text) < size && text_is_utf8(text);
}

bool heartbeat_is_sound(const Heartbeat *heartbeat)
{
    bool sound = is_name(heartbeat->node, NODE_NAME_SIZE) &&
                 is_name(heartbeat->labels, LABELS_SIZE) && heartbeat->interval_ns > 0 &&
                 heartbeat->interval_ns <= INTERVAL_MAX_NS;
    for (size_t i = 0; i < heartbeat->n_resources; i++)
        sound &= is_name(heartbeat->resources[i]->name, RESOURCE_NAME_SIZE);
    return sound;
}

static void update_view(struct peer *peer)
{
    struct amounts total = {0};
    struct amounts free = {0};
    struct amounts load = {0};

    for (size_t i = 0; i < peer->heartbeat->n_resources; i++) {
        const Resource *resource = peer->heartbeat->resources[i];
        for (int number = 0; number < RESOURCES_MAX; number++) {
            if (strcmp(resource->name, resource_names[number]) != 0)
                continue;
            total.of[number] = resource->total;
            free.of[number] = resource->free;
            load.of[number] = resource->load;
            break;
        }
    }
    view_hear(&peer->view, &total, &free, &load);
}

void heartbeat_follow_names(void)
{
    if (memcmp(resource_names, control->resource_names, sizeof resource_names) == 0)
        return;

    for (int i = 0; i < RESOURCES_MAX; i++)
        memcpy(resource_names[i], control->resource_names[i], RESOURCE_NAME_SIZE - 1);
    FOR_EACH_PEER(peer)
        if (peer->heartbeat)
            update_view(peer);
}

// Of two with one name, the one that has joined keeps it; else the older.
static void check_name(const Heartbeat *other)
{
    if (strcmp(other->node, membership->node) != 0 || other->founded_ns == membership->founded_ns)
        return;

    bool is_joining = phase == HEARTBEAT__PHASE__JOINING;
    bool other_is_joining = other->phase == HEARTBEAT__PHASE__JOINING;
    bool is_older = membership->founded_ns < other->founded_ns;
    if (is_joining == other_is_joining ? is_older : other_is_joining)
        return;

    error_describe("the node name \"%s\" is in use; choose another with --node", membership->node);
    heartbeat_leave();
    gateway_fail();
}

void heartbeat_hear(struct peer *peer)
{
    check_name(peer->heartbeat);
    update_view(peer);

    free(peer->cap_rooms);
    peer->cap_rooms = gateway_allocate(peer->heartbeat->n_caps * sizeof *peer->cap_rooms);
    for (size_t i = 0; i < peer->heartbeat->n_caps; i++) {
        const Cap *cap = peer->heartbeat->caps[i];
        int64_t others = cap->used - (int64_t)routes_count(peer, cap->class_name).outbound_tasks;
        peer->cap_rooms[i] = (int)MAX(cap->cap - MAX(others, 0), 0);
    }
}

int heartbeat_cap_room(const struct peer *peer, const char *class_name)
{
    for (size_t i = 0; i < peer->heartbeat->n_caps; i++)
        if (strcmp(peer->heartbeat->caps[i]->class_name, class_name) == 0)
            return peer->cap_rooms[i];
    return INT_MAX;
}

struct peer *heartbeat_find_actor(const char *name)
{
    FOR_EACH_PEER(peer)
        for (size_t i = 0; i < peer->heartbeat->n_actors && peer != self; i++)
            if (strcmp(peer->heartbeat->actors[i], name) == 0)
                return peer;
    return NULL;
}

// ---- Telling ------------------------------------------------------------------------------------

// It points into static storage, and into the control region.
static Heartbeat describe_self(void)
{
    static Resource resources[RESOURCES_MAX], *resource_list[RESOURCES_MAX];
    static Cap caps[CLASSES_MAX], *cap_list[CLASSES_MAX];
    static char names[CLASSES_MAX + ACTORS_MAX][CLASS_NAME_SIZE], *actor_list[ACTORS_MAX];

    Heartbeat own = HEARTBEAT__INIT;
    own.node = (char *)membership->node;
    own.labels = (char *)membership->labels;
    own.founded_ns = membership->founded_ns;
    own.phase = phase;
    own.interval_ns = membership->heartbeat_ns;
    own.resources = resource_list;
    own.caps = cap_list;
    own.actors = actor_list;

    for (int i = 0; i < RESOURCES_MAX; i++) {
        resources[i] =
            (Resource){PROTOBUF_C_MESSAGE_INIT(&resource__descriptor), resource_names[i],
                       control->totals.of[i], pool_load.free.of[i], pool_load.load.of[i]};
        if (i < RESOURCE_GPU || (resources[i].total > 0 && *resource_names[i]))
            resource_list[own.n_resources++] = &resources[i];
    }

    FOR_EACH_LIVE(class, control->classes) {
        int cap = pool_load.is_at_soft_cap[class] ? 0 : control->classes.at[class].cap;
        if (cap == WEIR_NO_CAP)
            continue;
        text_copy(names[class], CLASS_NAME_SIZE, control->classes.at[class].name);
        caps[class] = (Cap){PROTOBUF_C_MESSAGE_INIT(&cap__descriptor), names[class], cap,
                            pool_load.used[class]};
        cap_list[own.n_caps++] = &caps[class];
    }

    FOR_EACH_LIVE(channel, control->channels) {
        const struct channel_key *key = &control->channels.at[channel].key;
        const struct actor_entry *actor = &control->actors.at[channel_actor(key)];
        if (!*actor->name || key->kind == CHANNEL_PROXY || key->placement.is_inbound ||
            !pool_load.is_open[channel] || actor->deaths > actor->restarts ||
            own.n_actors == ACTORS_MAX)
            continue;
        actor_list[own.n_actors] = names[CLASSES_MAX + own.n_actors];
        text_copy(actor_list[own.n_actors++], CLASS_NAME_SIZE, actor->name);
    }
    return own;
}

static void beat(const Heartbeat *own)
{
    unsigned char *bytes = gateway_allocate(heartbeat__get_packed_size(own));
    Heartbeat *copy = heartbeat__unpack(NULL, heartbeat__pack(own, bytes), bytes);
    free(bytes);
    if (!copy)
        abort();
    peers_beat(copy);
}

void heartbeat_leave(void)
{
    phase = HEARTBEAT__PHASE__LEFT;
    Heartbeat own = describe_self();
    beat(&own);
    broker_flush();
}

// Others go wrong if they do not know these at once.
static bool is_urgent(const Heartbeat *own)
{
    const Heartbeat *told = self->heartbeat;
    bool differs = !told || told->phase != own->phase || told->n_actors != own->n_actors;
    for (size_t i = 0; i < own->n_actors && !differs; i++)
        differs = strcmp(told->actors[i], own->actors[i]) != 0;
    return differs;
}

static void follow_phase(void)
{
    static int64_t joins_ns;
    if (!gateway_slot->is_connected)
        joins_ns = 0;
    else if (!joins_ns)
        joins_ns = now_ns + LISTENING_NS;

    if (phase == HEARTBEAT__PHASE__JOINING && (!joins_ns || now_ns < joins_ns)) {
        gateway_wake_by(joins_ns ?: NEVER_NS);
        return;
    }

    if (!gateway_slot->has_joined && !*gateway_slot->remark && gateway_slot->messages_rejected > 0)
        snprintf(
            gateway_slot->remark, sizeof gateway_slot->remark,
            "cluster \"%s\" has nodes whose messages do not open with %.700s; is it the same key?",
            membership->cluster, membership->key);
    phase = control->phase == POOL_OPEN ? HEARTBEAT__PHASE__OPEN : HEARTBEAT__PHASE__DRAINING;
}

static void exit_if_idle(void)
{
    static int64_t worked_ns;
    static uint64_t tasks_run;
    if (pool_load.has_work || pool_load.tasks_run != tasks_run || !worked_ns)
        worked_ns = now_ns;
    tasks_run = pool_load.tasks_run;

    if (!membership->idle_exit_ns || now_ns - worked_ns < membership->idle_exit_ns ||
        control->phase != POOL_OPEN)
        return;
    gateway_log("idle for %s; ending the pool", units_duration(now_ns - worked_ns).text);
    connection_ask(&pool->connection, &(struct request){.kind = REQUEST_STOP, .number = true}, NULL,
                   NULL, NULL);
}

static void look(void)
{
    static int64_t beat_ns;
    static int64_t early_ns; // there is at most one early beat for each that is due
    static struct amounts room_told;

    load_measure(&pool_load);
    exit_if_idle();
    view_hear(&self->view, &control->totals, &pool_load.free, &pool_load.load);
    struct amounts room = pool_load.free;
    amounts_add(&room, &pool_load.load, -1);

    Heartbeat own = describe_self();
    bool is_early = now_ns < beat_ns && !is_urgent(&own);
    if (is_early && (now_ns < early_ns || !spill_is_news(&control->totals, &room_told, &room)))
        return;

    beat(&own);
    room_told = room;
    beat_ns = now_ns + membership->heartbeat_ns - membership->heartbeat_ns / LOOKS_PER_BEAT / 2;
    if (is_early)
        early_ns = beat_ns;
}

void heartbeat_step(void)
{
    static int64_t look_ns;
    static uint64_t last_serial;

    heartbeat_follow_names();

    // A queue that has just been opened may be an actor that a spilled task will look for.
    Heartbeat__Phase before = phase;
    follow_phase();
    if (now_ns >= look_ns || phase != before || last_serial != control->last_serial) {
        last_serial = control->last_serial;
        look_ns = now_ns + membership->heartbeat_ns / LOOKS_PER_BEAT;
        look();
    }
    gateway_wake_by(look_ns);
}
