// The bundles that this pool holds for other nodes' groups, each as a group of its own.
//
//     ASKED ── it is reserved ──▶ PREPARED ── the origin says so ──▶ COMMITTED
//
// The first two expire. A bundle also goes if it is preempted or released, or its origin is lost.
#pragma once

#include "gateway/membership/peers.h"

// 0 if it has gone.
weir_group inbound_bundles_find(const struct peer *peer, uint64_t number);

// Tells origins which have been prepared or lost.
void inbound_bundles_step(void);

void inbound_bundles_on_prepare(const struct peer *peer, const PrepareBundle *prepare);
void inbound_bundles_on_commit(const struct peer *peer, const CommitBundle *commit);
void inbound_bundles_on_release(const struct peer *peer, const ReleaseBundle *release);
void inbound_bundles_on_lost(const struct peer *peer);
