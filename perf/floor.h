// One process answers another, with no queue and no payload, so nothing can be faster.
#pragma once

#include "perf/contender.h"

struct contender floor_busy(void);              // never lets another process have its core
struct contender floor_spinning(void);          // yields after each look
struct contender floor_sleeping(int hop_count); // with 3, a third stands for a scheduler
