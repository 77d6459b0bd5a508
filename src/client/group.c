// Groups. The scheduler keeps them; a client reads how far one has got from the control region.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "client/handle.h"
#include "client/options.h"
#include "shm/accounting.h"
#include "shm/client_slot.h"

// The needs of each bundle, with a NUL after it.
static int seal_bundles(const char *const *bundles)
{
    char *bytes;
    size_t size;
    FILE *stream = open_memstream(&bytes, &size);
    if (!stream)
        return error_system("cannot describe the group");

    // The scheduler refuses a list that is too long, and says so.
    for (int count = 0; bundles && bundles[count] && count <= BUNDLES_MAX; count++)
        fprintf(stream, "%.*s%c", NEEDS_TEXT_SIZE, bundles[count], '\0');

    int fd = fclose(stream) == 0 ? file_seal("weir-bundles", bytes, size) : -1;
    free(bytes);
    return fd >= 0 ? fd : error_system("cannot describe the group");
}

int weir_group_create(weir_pool *pool, const weir_group_options *given, weir_group *group)
{
    *group = 0;

    weir_group_options options;
    struct request request = {.kind = REQUEST_OPEN_GROUP};
    int error = options_read(&options, sizeof options, given, "weir_group_options");
    error = error
                ?: options_copy_name(request.name, sizeof request.name,
                                     options.class_name ?: "group", "class name");
    error = error
                ?: placement_parse(options.strategy, options.on, FOR_GROUPS,
                                   &request.channel_options.placement);
    int fd = error ?: seal_bundles(options.bundles);
    if (fd < 0)
        return fd;

    request.number = options.min;
    request.channel_options.priority = options.priority;
    request.channel_options.preemptible = options.preemptible;
    error = connection_ask(&pool->connection, &request, &(struct fds){1, {fd}}, group, NULL);
    close(fd);
    return error;
}

struct watch {
    const struct control *control;
    weir_group id;
    int bundle_count; // or an error
};

static bool is_settled(void *context)
{
    struct watch *watch = context;
    const struct group_entry *entry = &watch->control->groups.at[watch->id % GROUPS_MAX];
    uint32_t held =
        MAX(MIN(entry->reserved, entry->kept), watch->control->channels.at[entry->channel].placed);
    uint32_t min = entry->min;

    // Last, since the entry may have become another group's meanwhile.
    watch->bundle_count =
        accounting_find_group(watch->control, watch->id) ? (int)held : WEIR_ENOENT;
    return watch->bundle_count < 0 || held >= min;
}

int weir_group_wait(weir_pool *pool, weir_group group, int64_t timeout_ns)
{
    struct connection *connection = &pool->connection;
    struct watch watch = {connection->segment.control, group, 0};
    struct waiting waiting = {&connection->segment.shared->group_eventcount, is_settled, &watch,
                              AWAITS_TIME};

    int error =
        connection_check_owner(connection) ?: connection_wait(connection, &waiting, timeout_ns);
    return error ?: watch.bundle_count;
}

int weir_group_remove(weir_pool *pool, weir_group group)
{
    struct request request = {.kind = REQUEST_REMOVE_GROUP, .subject = group};
    return connection_ask(&pool->connection, &request, NULL, NULL, NULL);
}
