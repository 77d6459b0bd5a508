// What the scheduler does to single tasks: it requeues, cancels and expires them. A task's
// state says what is left to do, so all of it is safe to repeat.
#pragma once

#include "shm/task.h"

// False if `id` is not in anybody's page.
bool tasks_owner(weir_task id, client_id *client);

// FREE if it is in nobody's page.
union task_state tasks_state(weir_task id);
union task_state tasks_locate(weir_task id, client_id *client); // and whose page that is

// The worker that has it, or 0.
worker_id tasks_worker(weir_task id);

// NULL if the task names a queue that is not its owner's.
const struct queue_entry *tasks_queue(weir_task id);

// Queues a HELD task if its dependencies are done, or finishes it if it can never run.
void tasks_review(weir_task id);

// Finishes a task that is HELD, or whose holder is dead. `message` may be NULL.
void tasks_finish(weir_task id, union task_state state, weir_status status, int code,
                  const char *message);

// Finishes a waiting task that is not to run. `message` may be NULL.
void tasks_refuse(weir_task id, weir_status status, const char *message);

// Returns whether the waiting task had missed its deadline.
bool tasks_expire(weir_task id);

// Begins to end a running task, and returns its worker; or 0 if it is not running, or ending
// already.
worker_id tasks_end(weir_task id, int status, const char *message);

// The message that went with that, or NULL.
const char *tasks_reason(worker_id worker);

int tasks_cancel(weir_task id);
int tasks_withdraw(weir_task id);
int tasks_set_priority(weir_task id, int priority);
int tasks_signal(weir_task id, int64_t signal);

// Cancels those of a client's tasks that are not running; tasks_tick() ends the others.
void tasks_cancel_waiting(client_id client);

// The task that a worker runs, or has handed back and may not yet have said so; or 0.
weir_task tasks_in_hand(worker_id worker);

// Whether a worker or the gateway has a task of this client, or with a queue that is not 0, of that
// queue.
bool tasks_any_running(client_id client, queue_id queue);

// Ends running tasks that are past their time limit, or whose client has gone.
void tasks_tick(void);
