// Groups. A group holds the first `reserved` of its bundles, so one store commits any number of
// them. It gives them up from the last: `kept` is lowered, the leases in the bundles above it are
// evicted, and `reserved` follows it down as those bundles empty.
#pragma once

#include "policy/policy.h"
#include "scheduler/sys/ambient.h"
#include "shm/wire.h"

void groups_start(struct group_table *given, struct policy *told);

#define FOR_EACH_GROUP(group) FOR_EACH_LIVE(group, segment->control->groups)

static inline const struct group_entry *groups_at(group_id group)
{
    return &segment->control->groups.at[group];
}

// `bundles` is a sealed file of needs, each with a NUL after it.
int groups_open(client_id client, const struct request *request, int bundles, weir_group *id);
void groups_remove(weir_group id);
void groups_remove_all(client_id client);

// Puts a queue's channel in a bundle, if its needs fit there.
int groups_find_bundle(weir_group id, int bundle, struct channel_key *key);

// The policy's decisions.
void groups_reserve(group_id group);
void groups_shrink(group_id group, unsigned kept);

// The bundles from `end` on have emptied.
void groups_free_bundles(group_id group, uint32_t end);

// For when nothing is in the group: forgets it, and its channel, if it has been removed and holds
// nothing.
void groups_drop_if_removed(group_id group);

void groups_check(void);
