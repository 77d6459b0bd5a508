// Detached tasks belong to the pool. Each is a copy of a client's draft, in a queue of the pool's
// that lasts as long as it has unfinished tasks. Finished ones are kept, with their logs, until
// newer ones need the room.
#pragma once

#include "scheduler/describe.h"

// Must come before anything else takes a cell of the pool's.
bool detached_start(void);

int detached_submit(client_id client, uint64_t request, weir_task draft, weir_task *id);

// Its priority has changed, and with it its queue.
void detached_moved(weir_task id, queue_id queue);

// Safe to repeat.
void detached_finished(weir_task id);

// What describe_task() said when it was submitted; this outlasts the task's queue.
void detached_label(weir_task id, struct label *label);
