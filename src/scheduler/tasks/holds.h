// A task that is in the journal stays HELD, with nothing else in its way, in these cases:
//
// - The journal cannot record its start.
// - The pool is stopping, and keeps its queue.
// - It was on another node when the last pool ended, and may still be running there.
#pragma once

#include "shm/task.h"

// Whether the task is to stay HELD.
bool holds_keep(weir_task id);

// Says why, as a clause; or returns NULL if it is not held for any of these.
const char *holds_explain(weir_task id, char clause[MESSAGE_SIZE]);

// Whether any task may be held.
bool holds_exist(void);

// When one may be let go of with no other event; or NEVER_NS.
int64_t holds_next_ns(void);

// Returns true, once, when the rules have changed. Every waiting task must then be reviewed.
bool holds_take_change(void);
