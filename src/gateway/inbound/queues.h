// The queues that this pool keeps for other nodes' routes.
//
//     CHECKING ── the host has what it names ──┬──────────────────────────────────▶ OPEN
//                                              └─▶ STARTING ── its actor has a lease ─▶ HOSTING
//
// The last two are for the route that keeps an actor alive. Any may be closed by the origin, and
// CHECKING and STARTING may end in a refusal.
#pragma once

#include "gateway/membership/peers.h"

// Tells origins how their actors are faring.
void inbound_queues_step(void);

void inbound_queues_check(void);

void inbound_queues_on_open(const struct peer *peer, const OpenRoute *open);
void inbound_queues_on_offer(const struct peer *peer, const Offer *offer, struct bytes envelope);
void inbound_queues_on_close(const struct peer *peer, const CloseRoute *close);
void inbound_queues_on_lost(const struct peer *peer);
