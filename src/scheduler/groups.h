// Groups. A group holds the first `reserved` of its bundles, so one store commits any number of
// them. It gives them up from the last: `kept` is lowered, the leases in the bundles above it are
// evicted, and `reserved` follows it down as those bundles empty.
#pragma once

#include "policy/policy.h"
#include "shm/wire.h"

// `bundles` is a sealed file of needs, each with a NUL after it.
int groups_open(client_id client, const struct request *request, int bundles, weir_group *id);
void groups_remove(weir_group id);
void groups_remove_all(client_id client);

// For the catalog: tells the policy of the group, whose channel this is, and of what it holds.
void groups_announce(group_id group, channel_id channel, const struct channel_terms *terms);

// Puts a queue's channel in a bundle, if its needs fit there.
int groups_find_bundle(weir_group id, int bundle, struct channel_key *key);

// For the catalog, when no queue is in the group: forgets it if it has been removed and holds
// nothing.
bool groups_vacate(group_id group);

// The policy's decisions.
void groups_reserve(channel_id channel);
void groups_shrink(channel_id channel, unsigned kept);

// Frees the bundles that have emptied. Returns whether the group wants more.
bool groups_settle(group_id group);
