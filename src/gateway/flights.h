// The tasks that this pool has on other nodes. Each is SPILLED from before it is offered until it
// is answered or its node is lost, and so has one fate.
#pragma once

#include "gateway/routes.h"

struct flight;

bool flights_have_room(void);
bool flights_exist(void);

// Claims the task, unless somebody else has, and offers it. If the route is barred it fails it.
void flights_start(struct route *route, lane_id lane, weir_task id, bool waits);

// Passes cancellations on, and finishes the tasks whose output has been written.
void flights_tend(void);

// Wakes those who wait for the tasks that have finished. A client that was woken for each would
// take the CPU from the gateway each time.
void flights_announce(void);

// Asks for it back, once, if it has not started.
void flights_recall(struct flight *flight);

// For an actor that has left, once all its calls have been answered or lost.
void flights_return_in_order(struct outlet *outlet);

// The node that has the task, and its number there; or NULL.
struct peer *flights_locate(weir_task id, uint64_t *number);

// Returns whether the task is away.
bool flights_signal(weir_task id, int signal);

letter_handler flights_on_answer, flights_on_stream;
void flights_lose(struct peer *peer, const char *cause);
