// A task reads a large dependency in place, through a view: a read-only buffer with a mapping of
// its own. The pool may reuse the memory once the task has ended. So if the task has kept a
// reference, as an actor that stores an array does, a private copy takes the mapping's place.
#pragma once

#include "python/core/core.h"

bool views_start(void);

// Returns a view, or bytes if it is small.
PyObject *views_open(const weir_result *result);

// The task must have dropped all that it is not keeping.
void views_end_task(void);
