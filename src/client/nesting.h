// A task may be a client too. This is what the client's side knows of the worker around it.
#pragma once

#include "shm/segment.h"

void nesting_enter_worker(void);
bool nesting_in_worker(void);
