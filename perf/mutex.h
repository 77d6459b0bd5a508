// A ring in shared memory under a mutex and a condition variable.
#pragma once

#include "perf/contender.h"

struct contender mutex_queue(void);
