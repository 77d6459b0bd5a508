// The tasks that this pool has on other nodes. Each is SPILLED from before it is offered until it
// is answered or its node is lost, and so has one fate.
#pragma once

#include "gateway/outbound/routes.h"

struct outbound_task;

bool outbound_tasks_have_room(void);
bool outbound_tasks_exist(void);

// Claims the task, unless somebody else has, and offers it. If the route is refused it fails it.
void outbound_tasks_start(struct route *route, lane_id lane, weir_task id, bool waits);

// Passes cancellations on, and finishes the tasks whose output has been written.
void outbound_tasks_step(void);

// Wakes those who wait for the tasks that have finished. A client that was woken for each would
// take the CPU from the gateway each time.
void outbound_tasks_announce(void);

// Asks for it back, once, if it has not started.
void outbound_tasks_recall(struct outbound_task *outbound_task);

// For an actor that has left, once all its calls have been answered or lost.
void outbound_tasks_return_in_order(struct outbound_channel *outbound_channel);

// The node that has the task, and its number there; or NULL.
struct peer *outbound_tasks_locate(weir_task id, uint64_t *number);

// Returns whether the task is away.
bool outbound_tasks_signal(weir_task id, int signal);

message_handler outbound_tasks_on_answer, outbound_tasks_on_stream;
void outbound_tasks_lose(struct peer *peer, const char *cause);
