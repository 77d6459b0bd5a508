// Turns a task that the gateway has claimed into an Offer and its envelope.
#pragma once

#include "gateway/outbound/results.h"
#include "gateway/outbound/routes.h"
#include "shm/envelope.h"

// Returns false, with an outcome instead, if the task is not to leave after all.
bool offer_read_task(const struct route *route, weir_task id, union task_state state,
                     struct contents *contents, struct outcome *outcome);

void offer_send(const struct route *route, const Offer *offer, const struct contents *contents);
