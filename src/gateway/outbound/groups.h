// Groups that the gateway places. It has the scheduler delegate the group, and asks each chosen
// node to prepare a bundle. A node says at once whether it has, and never keeps one waiting; if all
// have, the origin commits, and else it releases them and tries again after a random backoff. So
// two origins cannot deadlock, and what a dead origin prepared expires. Each bundle goes:
//
//     MISSING ──▶ ASKED ──▶ PREPARED ──▶ HELD, and from any of them back to MISSING
#pragma once

#include "gateway/outbound/terms.h"

// Both are for the group's own channel.
void groups_step(const struct outbound_channel *channel);
void groups_forget(const struct outbound_channel *channel);

// Whether the nodes could hold the group's minimum if they were empty.
bool groups_could_fit(const struct outbound_channel *channel);

// Where the bundle of a channel's work is, if the gateway has placed it.
struct home groups_home(const struct outbound_channel *channel);

void groups_check(const struct outbound_channel *channel);

void groups_on_prepared(const struct peer *peer, const BundlePrepared *prepared);
void groups_on_bundle_lost(const struct peer *peer, const BundleLost *lost);

// Only the bundles that were on it are placed again.
void groups_on_lost(const struct peer *peer);
