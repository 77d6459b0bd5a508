// A task may be a client too. This is what the client's side knows of the task around it.
#pragma once

#include "base/macros.h"
#include "shm/segment.h"

void nesting_enter_worker(const struct worker_slot *slot);

// The task of this pool that the process is running, or was started by; else 0.
RARE weir_task nesting_parent(const struct segment *segment);
