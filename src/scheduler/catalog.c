#include "scheduler/catalog.h"

#include <fcntl.h>
#include <string.h>

#include "base/error.h"
#include "base/fault.h"
#include "base/file.h"
#include "scheduler/actors.h"
#include "scheduler/classes.h"
#include "scheduler/demand.h"
#include "scheduler/groups.h"
#include "scheduler/pool.h"
#include "scheduler/returns.h"
#include "scheduler/runtime_envs.h"
#include "scheduler/tasks.h"
#include "scheduler/totals.h"
#include "shm/channel_lanes.h"

static queue_id first_queues[CHANNELS_MAX];
static queue_id next_queues[QUEUES_MAX];
static bool is_loose;

queue_id catalog_first_queue(channel_id channel)
{
    return first_queues[channel];
}

queue_id catalog_next_queue(queue_id queue)
{
    return next_queues[queue];
}

bool catalog_is_open(channel_id channel)
{
    FOR_EACH_QUEUE(queue, channel)
        if (control->queues.at[queue].phase != QUEUE_SPENT)
            return true;
    return false;
}

// ---- Channels -----------------------------------------------------------------------------------

static void announce_channel(channel_id channel)
{
    const struct channel_key *key = key_of(channel);
    struct channel_terms terms = {
        .class = key->class,
        .priority = key->priority,
        .preemptible = key->preemptible,
        .nested = key->as.work.depth > 0,
        .is_actor = channel_actor(key) != 0,
        .is_inbound = key->placement.is_inbound,
        .needs = key->needs,
    };

    if (is_groups_own(channel)) {
        groups_announce(channel_group(key), channel, &terms);
    } else {
        terms.group = channel_group(key) ? control->groups.at[channel_group(key)].channel : 0;
        terms.bundle = key->as.work.bundle;
        policy_open_channel(policy, channel, &terms);
    }

    returns_open(channel);
    demand_open(channel);
}

int catalog_find_channel(const struct channel_key *key, channel_id *channel)
{
    FOR_EACH_LIVE(known, control->channels) {
        *channel = known;
        if (memcmp(key_of(known), key, sizeof *key) == 0)
            return 0;
    }

    *channel = TABLE_VACANCY(control->channels);
    if (!*channel)
        return error_table_full("different kinds of queue", CHANNELS_MAX);

    struct channel_entry *entry = &control->channels.at[*channel];
    entry->key = *key;
    entry->serial = ++control->last_serial * CHANNELS_MAX + *channel;
    entry->outbound_quota = 0;
    entry->is_delegated = false;
    entry->placed = 0;
    control->channels.at[*channel].obstacle = OBSTACLE_NONE;
    entry->live = true;
    classes_announce(key->class);
    announce_channel(*channel);
    catalog_loosen();
    return 0;
}

// ---- Opening queues -----------------------------------------------------------------------------

static void set_lane_channel(queue_id queue, channel_id channel)
{
    control->queues.lane_channels[queue] = channel;
    channel_lanes_note_change(segment, control->queues.at[queue].channel);
}

static void link_queue(queue_id queue)
{
    const struct queue_entry *entry = &control->queues.at[queue];
    next_queues[queue] = first_queues[entry->channel];
    first_queues[entry->channel] = queue;

    // Detached tasks, and those that the scheduler has moved, go through its own lane.
    bool served = !entry->terms.detached && !entry->parent &&
                  control->clients.at[entry->client].phase == CLIENT_CONNECTED;
    set_lane_channel(queue, served ? entry->channel : 0);
}

static void close_streams(struct queue_entry *entry)
{
    for (int i = 0; i < 3; i++)
        file_close(&entry->streams[i]);
}

// A guest's group here is one bundle of a larger one, so it comes with its own.
static void note_rank(struct queue_entry *entry)
{
    const struct channel_key *key = key_of(entry->channel);
    if (!channel_group(key) || key->placement.is_inbound)
        return;

    entry->terms.rank = key->as.work.bundle;
    entry->terms.group_size = control->groups.at[channel_group(key)].count;
    entry->terms.group_min = control->groups.at[channel_group(key)].min;
}

// The entry gets copies of the streams.
static int enter_queue(const struct queue_entry *wanted, queue_id *queue)
{
    *queue = TABLE_VACANCY(control->queues);
    if (!*queue)
        return error_table_full("open queues", QUEUES_MAX);

    struct queue_entry *entry = &control->queues.at[*queue];
    bool copied = true;
    *entry = *wanted;
    for (int i = 0; i < 3 && wanted->streams[i] >= 0; i++)
        copied &= (entry->streams[i] = fcntl(wanted->streams[i], F_DUPFD_CLOEXEC, 0)) >= 0;
    if (!copied) {
        close_streams(entry);
        return error_out_of_descriptors();
    }

    note_rank(entry);
    entry->serial = ++control->last_serial;
    lane_reset(&shared->lanes[*queue]);
    entry->live = true;
    FAULT_POINT(queue_entered);

    link_queue(*queue);
    classes_announce(key_of(entry->channel)->class);
    demand_touch(entry->channel);
    return 0;
}

static int find_class(const struct request *request, struct channel_key *key)
{
    const struct queue_entry *parent = request->subject ? tasks_queue(request->subject) : NULL;
    key->as.work.depth = parent ? MIN(key_of(parent->channel)->as.work.depth + 1, UINT16_MAX)
                                : request->channel_options.depth;

    char name[CLASS_NAME_SIZE + 8];
    bool says_depth = key->as.work.depth > 0 && request->channel_options.default_class;
    snprintf(name, sizeof name, says_depth ? "%s@%u" : "%s", request->name, key->as.work.depth);
    return classes_find(name, &key->class);
}

static int find_channel(const struct request *request, int runtime_env_fd,
                        struct queue_entry *entry)
{
    const struct channel_options *channel_options = &request->channel_options;
    struct channel_key key = {
        .priority = channel_options->priority,
        .preemptible = channel_options->preemptible != 0,
        .kind = !channel_options->actor     ? CHANNEL_TASKS
                : channel_options->is_proxy ? CHANNEL_PROXY
                                            : CHANNEL_ACTOR,
        .as.work.fail_if_infeasible = channel_options->fail_if_infeasible != 0,
        .placement = channel_options->placement,
    };

    int error = totals_read_needs(request->needs, &key.needs);
    error = error ?: runtime_envs_find(runtime_env_fd, &entry->runtime_env);
    error = error ?: find_class(request, &key);
    if (!error && channel_options->group)
        error = groups_find_bundle(channel_options->group, channel_options->bundle, &key);
    if (!error && channel_options->actor)
        error = actors_enter(channel_options, &key.as.work.actor);

    key.as.work.runtime_env = request->terms.is_command ? RUNTIME_ENV_COMMANDS : entry->runtime_env;
    return error ?: catalog_find_channel(&key, &entry->channel);
}

static int open_queue(client_id client, const struct request *request, const struct fds *fds,
                      queue_id *queue)
{
    struct queue_entry entry = {
        .client = client, .request = request->serial, .terms = request->terms};
    for (int i = 0; i < 3; i++)
        entry.streams[i] = fds->count > 1 ? fds->at[1 + i] : -1;

    const struct channel_options *channel_options = &request->channel_options;
    entry.channel = channel_options->actor ? actors_find(channel_options->actor_name) : 0;
    if (entry.channel) {
        entry.runtime_env = key_of(entry.channel)->as.work.runtime_env;
        entry.terms.cap = entry.terms.tasks_per_worker = 0;
        return enter_queue(&entry, queue);
    }

    if (channel_options->actor && channel_options->only_joins && !channel_options->is_proxy)
        return error_set(WEIR_ENOENT, "there is no actor \"%s\"", channel_options->actor_name);
    return find_channel(request, fds->at[0], &entry) ?: enter_queue(&entry, queue);
}

static queue_id opened_by(client_id client, uint64_t request)
{
    FOR_EACH_LIVE(queue, control->queues)
        if (control->queues.at[queue].client == client &&
            control->queues.at[queue].request == request)
            return queue;
    return 0;
}

int catalog_open_queue(client_id client, const struct request *request, const struct fds *fds,
                       queue_id *queue)
{
    *queue = opened_by(client, request->serial);
    int error = *queue ? 0 : open_queue(client, request, fds, queue);
    if (error == WEIR_ELIMIT) {
        catalog_loosen();
        catalog_sweep();
        error = open_queue(client, request, fds, queue);
    }

    is_loose |= error != 0;
    return error;
}

static int imitate(queue_id original, int priority, struct queue_entry *entry)
{
    const struct queue_entry *model = &control->queues.at[original];
    struct channel_key key = *key_of(model->channel);
    if (channel_actor(&key) && key.priority != priority)
        return error_set(WEIR_EINVAL, "an actor's tasks run in order, so they have no priority");

    *entry = (struct queue_entry){
        .client = model->client, .runtime_env = model->runtime_env, .terms = model->terms};
    memcpy(entry->streams, model->streams, sizeof entry->streams);
    key.priority = priority;

    if (!TABLE_VACANCY(control->channels))
        catalog_sweep();
    return catalog_find_channel(&key, &entry->channel);
}

int catalog_copy_queue(queue_id original, uint64_t request, int priority, queue_id *copy)
{
    *copy = opened_by(control->queues.at[original].client, request);
    struct queue_entry entry;
    int error = *copy ? 0 : imitate(original, priority, &entry);
    if (error || *copy)
        return error;

    entry.request = request;
    return enter_queue(&entry, copy);
}

int catalog_find_variant(queue_id original, client_id client, int priority, queue_id *variant)
{
    struct queue_entry entry;
    int error = imitate(original, priority, &entry);
    if (error)
        return error;

    entry.client = client;
    entry.parent = client == CLIENT_POOL ? 0 : control->queues.at[original].parent ?: original;
    FOR_EACH_QUEUE(queue, entry.channel) {
        const struct queue_entry *known = &control->queues.at[queue];
        *variant = queue;
        if (known->client == client && known->parent == entry.parent &&
            known->runtime_env == entry.runtime_env &&
            memcmp(&known->terms, &entry.terms, sizeof entry.terms) == 0)
            return 0;
    }
    return enter_queue(&entry, variant);
}

// ---- Closing queues -----------------------------------------------------------------------------

void catalog_unlist_lane(queue_id queue)
{
    set_lane_channel(queue, 0);
    lane_reset(&shared->lanes[queue]);
    demand_touch(control->queues.at[queue].channel);
}

void catalog_set_phase(queue_id queue, enum queue_phase phase)
{
    struct queue_entry *entry = &control->queues.at[queue];
    if (entry->phase >= phase)
        return;

    entry->phase = phase;
    if (phase == QUEUE_SPENT) {
        close_streams(entry);
        classes_announce(key_of(entry->channel)->class);
        demand_touch(entry->channel);
    }
}

void catalog_spend_queue(queue_id queue)
{
    FOR_EACH_LIVE(variant, control->queues)
        if (control->queues.at[variant].parent == queue)
            catalog_set_phase(variant, QUEUE_SPENT);
    catalog_set_phase(queue, QUEUE_SPENT);
}

static void close_one(queue_id queue)
{
    struct queue_entry *entry = &control->queues.at[queue];
    catalog_unlist_lane(queue);
    catalog_set_phase(queue, QUEUE_SPENT);
    entry->live = false;
    close_streams(entry);

    queue_id *link = &first_queues[entry->channel];
    while (*link != queue)
        link = &next_queues[*link];
    *link = next_queues[queue];
    catalog_loosen();
}

void catalog_close_queue(queue_id queue)
{
    FOR_EACH_LIVE(variant, control->queues)
        if (control->queues.at[variant].parent == queue)
            close_one(variant);
    close_one(queue);
}

// ---- Starting and sweeping ----------------------------------------------------------------------

void catalog_start(void)
{
    FOR_EACH_LIVE(queue, control->queues)
        link_queue(queue);
    FOR_EACH_LIVE(class, control->classes)
        classes_announce(class);

    // Groups come before the channels in their bundles.
    FOR_EACH_LIVE(channel, control->channels)
        if (is_groups_own(channel))
            announce_channel(channel);
    FOR_EACH_LIVE(channel, control->channels)
        if (!is_groups_own(channel))
            announce_channel(channel);
    catalog_loosen();
}

void catalog_loosen(void)
{
    is_loose = true;
}

static void drop_channel(channel_id channel)
{
    control->channels.at[channel].live = false;
    returns_close(channel);
    policy_close_channel(policy, channel);
}

static void sweep_channels(void)
{
    bool leased[CHANNELS_MAX] = {0};
    bool inhabited[GROUPS_MAX] = {0};
    FOR_EACH_LIVE(worker, control->workers)
        leased[control->workers.at[worker].channel] = true;

    FOR_EACH_LIVE(channel, control->channels) {
        if (first_queues[channel] || leased[channel] ||
            control->channels.at[channel].outbound_quota > 0 ||
            control->channels.at[channel].is_delegated)
            inhabited[channel_group(key_of(channel))] = true;
        else if (!is_groups_own(channel))
            drop_channel(channel);
    }

    FOR_EACH_LIVE(channel, control->channels)
        if (is_groups_own(channel) && !inhabited[channel_group(key_of(channel))] &&
            groups_vacate(channel_group(key_of(channel))))
            drop_channel(channel);
}

void catalog_sweep(void)
{
    if (!is_loose)
        return;

    is_loose = false;
    sweep_channels();
    actors_sweep();
    runtime_envs_sweep();
    classes_sweep();
    totals_sweep();
}
