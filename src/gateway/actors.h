// Actors that are on other nodes. The gateway takes the actor's one permit, so that it starts
// nowhere else, and has a node hold it by a route of its own, the anchor. The node restarts it and
// retries its calls as it would its own. If the node is lost, that is one more death.
#pragma once

#include "gateway/routes.h"

void actors_tend(struct outlet *outlet, bool reviews);

// Where its calls are to go now.
struct home actors_home(const struct outlet *outlet);

// About any of its routes.
void actors_on_news(struct route *route, const Letter *letter);

// Gives up the present incarnation. With a `cause` that costs a restart.
void actors_leave(struct outlet *outlet, const char *cause);
