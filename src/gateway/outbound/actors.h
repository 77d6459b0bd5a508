// Actors that are on other nodes. The gateway takes the actor's one permit, so that it starts
// nowhere else, and has a node hold it by a route of its own, the hold. The node restarts it and
// retries its calls as it would its own. If the node is lost, that is one more death.
#pragma once

#include "gateway/outbound/routes.h"

void actors_step(struct outbound_channel *outbound_channel, bool reviews);

// Where its calls are to go now.
struct home actors_home(const struct outbound_channel *outbound_channel);

// About any of its routes.
void actors_on_news(struct route *route, const Message *message);

// Gives up the present incarnation. With a `cause` that costs a restart.
void actors_leave(struct outbound_channel *outbound_channel, const char *cause);
