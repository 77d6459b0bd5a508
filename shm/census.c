#include "shm/census.h"

#include <inttypes.h>

#include "base/error.h"
#include "shm/seat.h"

struct amounts census_free(const struct segment *segment)
{
    const struct books *books = segment->books;
    struct amounts free = books->totals;

    FOR_EACH_LIVE(group, books->groups)
        for (uint32_t i = 0; i < books->groups.at[group].reserved; i++)
            amounts_add(&free, &books->groups.at[group].needs[i], -1);

    // What runs in a bundle has been counted with its group.
    FOR_EACH_LIVE(worker, books->workers) {
        const struct worker_entry *entry = &books->workers.at[worker];
        channel_id channel = entry->channel;
        const struct channel_key *key = &books->channels.at[channel].key;
        if (!channel || key->group ||
            (!entry->is_actor && segment->board->seats[worker].prepared &&
             !seat_task(segment, worker)))
            continue;

        amounts_add(&free, &key->needs, -1);
        free.of[RESOURCE_CPU] += entry->lends ? key->needs.of[RESOURCE_CPU] : 0;
    }
    return free;
}

struct resource_list census_name(const struct books *books, const struct amounts *amounts)
{
    struct resource_list list = {0};
    for (int resource = RESOURCE_CPU; resource < RESOURCES_MAX; resource++)
        if (amounts->of[resource] > 0)
            resources_default(&list, books->resource_names[resource], amounts->of[resource]);
    return list;
}

struct group_entry *census_find_group(struct books *books, weir_group id)
{
    struct group_entry *entry = &books->groups.at[id % GROUPS_MAX];
    if (entry->live && entry->id == id && id != 0)
        return entry;

    error_describe("group %" PRIu64 " has been removed, or is unknown here", id);
    return NULL;
}
