#include "scheduler/catalog.h"

#include <string.h>

#include "base/error.h"
#include "base/fault.h"
#include "base/file.h"
#include "base/text.h"
#include "scheduler/demand.h"
#include "scheduler/identities.h"
#include "scheduler/pool.h"
#include "scheduler/returns.h"
#include "shm/lane.h"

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

static int table_full(const char *what, int size)
{
    return error_set(WEIR_ELIMIT, "the pool has reached its limit of %d %s", size - 1, what);
}

// ---- Resources and classes ----------------------------------------------------------------------

// A name that the pool does not have gets a total of 0. Returns its number, or -1 if none is left.
static int find_resource(struct books *in, const char *name)
{
    int unused = -1;
    for (int resource = RESOURCES_MAX - 1; resource > RESOURCE_WORKER; resource--) {
        if (strcmp(in->resource_names[resource], name) == 0)
            return resource;
        if (!in->resource_names[resource][0])
            unused = resource;
    }

    if (unused >= 0)
        text_copy(in->resource_names[unused], RESOURCE_NAME_SIZE, name);
    return unused;
}

static int read_needs(const char *text, struct amounts *needs)
{
    struct resource_list list;
    int error = resources_parse_needs(text, &list);
    if (error)
        return error;

    *needs = (struct amounts){.of[RESOURCE_WORKER] = 1};
    for (const struct resource *item = list.items; item < list.items + list.count; item++) {
        int resource = find_resource(books, item->name);
        if (resource < 0)
            return table_full("kinds of resource", RESOURCES_MAX);
        needs->of[resource] = item->amount;
    }
    return 0;
}

static class_id find_class(struct books *in, const char *name)
{
    FOR_EACH_LIVE(class, in->classes)
        if (strcmp(in->classes.at[class].name, name) == 0)
            return class;

    class_id class = TABLE_VACANCY(in->classes);
    if (class) {
        struct class_entry *entry = &in->classes.at[class];
        text_copy(entry->name, sizeof entry->name, name);
        entry->cap = WEIR_NO_CAP;
        entry->live = true;
    }
    return class;
}

void catalog_found(struct books *fresh, const struct settings *given)
{
    text_copy(fresh->resource_names[RESOURCE_CPU], RESOURCE_NAME_SIZE, "cpu");
    text_copy(fresh->resource_names[RESOURCE_MEMORY], RESOURCE_NAME_SIZE, "memory");
    text_copy(fresh->resource_names[RESOURCE_GPU], RESOURCE_NAME_SIZE, "gpu");

    fresh->totals.of[RESOURCE_WORKER] = given->workers_max;
    for (int i = 0; i < given->resources.count; i++) {
        const struct resource *item = &given->resources.items[i];
        fresh->totals.of[find_resource(fresh, item->name)] = item->amount;
    }

    for (size_t i = 0; i < given->class_count; i++)
        fresh->classes.at[find_class(fresh, given->classes[i].name)].cap = given->classes[i].cap;
}

int catalog_cap(class_id class)
{
    int cap = books->classes.at[class].cap;
    FOR_EACH_LIVE(channel, books->channels) {
        if (books->channels.at[channel].class != class)
            continue;

        FOR_EACH_QUEUE(queue, channel) {
            int wish = books->queues.at[queue].terms.cap;
            if (wish > 0 && (cap == WEIR_NO_CAP || wish < cap))
                cap = wish;
        }
    }
    return cap;
}

static void announce_class(class_id class)
{
    static_assert(WEIR_NO_CAP == POLICY_NO_CAP, "caps pass through unchanged");
    policy_set_class(policy, class, catalog_cap(class));
}

int catalog_set_cap(const char *class_name, int64_t cap)
{
    if (cap < WEIR_NO_CAP || cap > INT_MAX)
        return error_set(WEIR_EINVAL, "a cap is 0 or more, or WEIR_NO_CAP");

    class_id class = find_class(books, class_name);
    if (!class)
        return table_full("classes", CLASSES_MAX);

    books->classes.at[class].cap = (int)cap;
    announce_class(class);
    catalog_loosen();
    return 0;
}

// ---- Channels and queues ------------------------------------------------------------------------

static void announce_channel(channel_id channel)
{
    const struct channel_entry *entry = &books->channels.at[channel];
    struct channel_terms terms = {entry->class, entry->priority, entry->needs};

    policy_open_channel(policy, channel, &terms);
    returns_open(channel);
    demand_open(channel);
}

static channel_id find_channel(const struct channel_entry *wanted)
{
    FOR_EACH_LIVE(channel, books->channels) {
        const struct channel_entry *entry = &books->channels.at[channel];
        if (entry->class == wanted->class && entry->identity == wanted->identity &&
            entry->priority == wanted->priority &&
            memcmp(&entry->needs, &wanted->needs, sizeof entry->needs) == 0)
            return channel;
    }

    channel_id channel = TABLE_VACANCY(books->channels);
    if (channel) {
        struct channel_entry *entry = &books->channels.at[channel];
        entry->class = wanted->class;
        entry->identity = wanted->identity;
        entry->priority = wanted->priority;
        entry->needs = wanted->needs;
        entry->live = true;

        announce_class(entry->class);
        announce_channel(channel);
    }
    return channel;
}

static void set_lane_channel(queue_id queue, channel_id channel)
{
    books->lane_channels[queue] = channel;
    books->channels.at[books->queues.at[queue].channel].version++;
}

static void link_queue(queue_id queue)
{
    const struct queue_entry *entry = &books->queues.at[queue];
    next_queues[queue] = first_queues[entry->channel];
    first_queues[entry->channel] = queue;

    // Detached tasks go through the scheduler's lane.
    bool served =
        !entry->terms.detached && books->clients.at[entry->client].phase == CLIENT_CONNECTED;
    set_lane_channel(queue, served ? entry->channel : 0);
}

static int enter_queue(const struct queue_entry *wanted, queue_id *queue)
{
    *queue = TABLE_VACANCY(books->queues);
    if (!*queue)
        return table_full("open queues", QUEUES_MAX);

    struct queue_entry *entry = &books->queues.at[*queue];
    *entry = *wanted;
    entry->serial = ++books->queue_serial;
    lane_reset(&board->lanes[*queue]);
    entry->live = true;
    FAULT_POINT(queue_entered);

    link_queue(*queue);
    announce_class(books->channels.at[entry->channel].class);
    return 0;
}

static int open_queue(client_id client, const struct request *request, struct fds *fds,
                      queue_id *queue)
{
    struct channel_entry channel = {0};
    struct queue_entry entry = {
        .client = client, .request = request->serial, .terms = request->terms};

    int error = read_needs(request->needs, &channel.needs);
    error = error ?: identities_find(fds->at[0], &entry.identity);
    if (error)
        return error;

    channel.identity = request->terms.is_command ? IDENTITY_COMMANDS : entry.identity;
    if (!(channel.class = find_class(books, request->name)))
        return table_full("classes", CLASSES_MAX);
    if (!(entry.channel = find_channel(&channel)))
        return table_full("different kinds of queue", CHANNELS_MAX);

    for (int i = 0; i < 3; i++)
        entry.streams[i] = fds->count > 1 ? fds->at[1 + i] : -1;
    error = enter_queue(&entry, queue);
    if (!error)
        fds->count = 1;
    return error;
}

int catalog_open_queue(client_id client, const struct request *request, struct fds *fds,
                       queue_id *queue)
{
    FOR_EACH_LIVE(known, books->queues) {
        *queue = known;
        if (books->queues.at[known].client == client &&
            books->queues.at[known].request == request->serial)
            return 0;
    }

    int error = open_queue(client, request, fds, queue);
    if (error == WEIR_ELIMIT) {
        catalog_loosen();
        catalog_sweep();
        error = open_queue(client, request, fds, queue);
    }

    is_loose |= error != 0;
    return error;
}

int catalog_open_twin(queue_id original, queue_id *twin)
{
    const struct queue_entry *model = &books->queues.at[original];
    FOR_EACH_QUEUE(queue, model->channel) {
        const struct queue_entry *entry = &books->queues.at[queue];
        *twin = queue;
        if (entry->client == CLIENT_POOL && entry->identity == model->identity &&
            memcmp(&entry->terms, &model->terms, sizeof entry->terms) == 0)
            return 0;
    }

    return enter_queue(&(struct queue_entry){.client = CLIENT_POOL,
                                             .channel = model->channel,
                                             .identity = model->identity,
                                             .streams = {-1, -1, -1},
                                             .terms = model->terms},
                       twin);
}

void catalog_unlist_lane(queue_id queue)
{
    set_lane_channel(queue, 0);
    lane_reset(&board->lanes[queue]);
    demand_touch(books->queues.at[queue].channel);
}

void catalog_close_queue(queue_id queue)
{
    struct queue_entry *entry = &books->queues.at[queue];
    catalog_unlist_lane(queue);
    entry->live = false;
    for (int i = 0; i < 3; i++)
        file_close(&entry->streams[i]);

    queue_id *link = &first_queues[entry->channel];
    while (*link != queue)
        link = &next_queues[*link];
    *link = next_queues[queue];

    announce_class(books->channels.at[entry->channel].class);
    catalog_loosen();
}

// ---- Starting and sweeping ----------------------------------------------------------------------

void catalog_start(void)
{
    FOR_EACH_LIVE(queue, books->queues)
        link_queue(queue);
    FOR_EACH_LIVE(class, books->classes)
        announce_class(class);
    FOR_EACH_LIVE(channel, books->channels)
        announce_channel(channel);
    catalog_loosen();
}

void catalog_loosen(void)
{
    is_loose = true;
}

static void sweep_channels(void)
{
    bool leased[CHANNELS_MAX] = {0};
    FOR_EACH_LIVE(worker, books->workers)
        leased[books->workers.at[worker].channel] = true;

    FOR_EACH_LIVE(channel, books->channels) {
        if (first_queues[channel] || leased[channel])
            continue;

        books->channels.at[channel].live = false;
        returns_close(channel);
        policy_close_channel(policy, channel);
    }
}

void catalog_sweep(void)
{
    if (!is_loose)
        return;

    is_loose = false;
    sweep_channels();
    identities_sweep();

    bool class_used[CLASSES_MAX] = {0};
    struct amounts needed = books->totals;
    FOR_EACH_LIVE(channel, books->channels) {
        class_used[books->channels.at[channel].class] = true;
        for (int resource = 0; resource < RESOURCES_MAX; resource++)
            needed.of[resource] |= books->channels.at[channel].needs.of[resource];
    }

    FOR_EACH_LIVE(class, books->classes)
        if (!class_used[class] && books->classes.at[class].cap == WEIR_NO_CAP)
            books->classes.at[class].live = false;
    for (int resource = RESOURCES_BUILT_IN; resource < RESOURCES_MAX; resource++)
        if (needed.of[resource] == 0)
            books->resource_names[resource][0] = '\0';
}
