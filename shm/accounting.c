#include "shm/accounting.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/error.h"
#include "shm/worker_slot.h"

struct amounts accounting_free(const struct segment *segment)
{
    const struct control *control = segment->control;
    struct amounts free = control->totals;

    FOR_EACH_LIVE(group, control->groups)
        for (uint32_t i = 0; i < control->groups.at[group].reserved; i++)
            amounts_add(&free, &control->groups.at[group].needs[i], -1);

    // What runs in a bundle has been counted with its group.
    FOR_EACH_LIVE(worker, control->workers) {
        const struct lease_entry *entry = &control->leases[worker];
        channel_id channel = grant_load(entry).channel;
        const struct channel_key *key = &control->channels.at[channel].key;
        if (!channel || channel_group(key) ||
            (!entry->is_actor && segment->shared->worker_slots[worker].prepared &&
             !worker_slot_task(segment, worker)))
            continue;

        amounts_add(&free, &key->needs, -1);
        free.of[RESOURCE_CPU] += entry->lends ? key->needs.of[RESOURCE_CPU] : 0;
    }
    return free;
}

struct resource_list accounting_name(const struct control *control, const struct amounts *amounts)
{
    struct resource_list list = {0};
    for (int resource = RESOURCE_CPU; resource < RESOURCES_MAX; resource++)
        if (amounts->of[resource] > 0)
            resources_default(&list, control->resource_names[resource], amounts->of[resource]);
    return list;
}

char *accounting_write_needs(const struct control *control, const struct amounts *needs,
                             char text[NEEDS_TEXT_SIZE])
{
    size_t length = 0;
    for (int i = RESOURCE_CPU; i < RESOURCES_MAX && length < NEEDS_TEXT_SIZE; i++)
        if (i == RESOURCE_CPU || needs->of[i] > 0)
            length +=
                snprintf(text + length, NEEDS_TEXT_SIZE - length, "%s%s=%s", length ? "," : "",
                         control->resource_names[i], units_amount(needs->of[i]).text);
    return text;
}

const struct group_entry *accounting_find_group(const struct control *control, weir_group id)
{
    const struct group_entry *entry = &control->groups.at[id % GROUPS_MAX];
    if (entry->live && entry->id == id && id != 0)
        return entry;

    error_describe("group %" PRIu64 " has been removed, or is unknown here", id);
    return NULL;
}
