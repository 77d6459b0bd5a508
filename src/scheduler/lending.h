// Tasks that are blocked on other tasks. A task waits through a client of its own, which says so at
// its desk. The scheduler lends its CPU meanwhile, and looks for waits that can never end.
#pragma once

#include "shm/books.h"

// Some desk may have changed. lending_update() does nothing until this is called.
void lending_touch(void);
void lending_update(void);

// Fails one task of a deadlock.
void lending_tick(void);
