// Tasks that need the scheduler: those that it gets a completion about, and those that its
// predecessor left in its hands.
#pragma once

#include <stdbool.h>

// Looks at every task in the pool.
void strays_start(void);

// False if there are more.
bool strays_read_completions(void);

// Looks at every task that a dead gateway may have had, oldest first.
void strays_settle_spilled(const char *cause);
