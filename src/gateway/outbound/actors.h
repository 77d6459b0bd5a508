// Actors that are on other nodes. The gateway has the scheduler delegate the actor, so that it
// starts nowhere else, and has a node hold it by a route of its own. The node restarts it as it
// would its own, but its calls are retried from here. If the node is lost, that is one more death.
//
//     UNPLACED ──▶ STARTING ── the node has it ──▶ PLACED
//        ▲             └─────────────────────────────┴──▶ LEAVING
//        └──────────────── all its calls are back ───────────┘
#pragma once

#include "gateway/outbound/routes.h"

// Unless it `reviews`, it leaves out what is costly and can wait.
void actors_step(const struct outbound_channel *channel, bool reviews);
void actors_forget(const struct outbound_channel *channel);

// Whether some node has it, or has been asked to.
bool actors_is_away(const struct outbound_channel *channel);

// Where its calls are to go now.
struct home actors_home(const struct outbound_channel *channel);

// Gives up the present incarnation. With a `cause` that costs a restart, if it had started.
void actors_leave(const struct outbound_channel *channel, const char *cause);

void actors_check(const struct outbound_channel *channel);

void actors_on_died(const struct peer *peer, const ActorDied *died);
void actors_on_lost(const struct peer *peer, const char *cause);
