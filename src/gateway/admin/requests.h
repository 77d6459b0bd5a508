// Questions about the cluster: from this pool's clients, over the gateway's own socket, and from
// other nodes on behalf of theirs. The scheduler may be slow to answer, so a job asks it.
//
//     READING ──▶ ASKING_NODES ◀──▶ ASKING_POOL, and from either of those the answer
#pragma once

#include "gateway/membership/peers.h"

int requests_open(void);

// Goes on with those that have waited long enough for other nodes.
void requests_step(void);

void requests_on_task_query(const struct peer *peer, const TaskQuery *query);
void requests_on_task_status(const struct peer *peer, const TaskStatus *status);
void requests_on_demand_query(const struct peer *peer, const DemandQuery *query);
void requests_on_demand_report(const struct peer *peer, const DemandReport *report,
                               struct bytes text);
void requests_on_lost(const struct peer *peer);
