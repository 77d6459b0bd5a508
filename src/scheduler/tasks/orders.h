// What clients can order for one task, and what becomes of the tasks of a client that has left.
#pragma once

#include "shm/task.h"

int orders_cancel(weir_task id);
int orders_withdraw(weir_task id);
int orders_set_priority(weir_task id, int priority);

// For the client that asks with this request.
int orders_signal(client_id client, uint64_t request, weir_task id, int64_t signal);

// Whether the task's client has left, and it is to be cancelled. A call that has begun on an actor
// goes on, since ending it would take the actor's state from the clients that remain.
bool orders_is_abandoned(weir_task id);

// Cancels those of a client's tasks that no worker has. The ticks end the others.
void orders_cancel_waiting(client_id client);
