// Ctrl-C does not reach the workers, which are not in the terminal's process group. So that an
// executor can tell that there has been one, a handler in front of Python's own counts them.
#pragma once

#include "python/core/pool.h"

// Those so far came before the pool's newest work.
void interrupts_note(struct pool *pool);
