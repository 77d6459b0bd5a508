// A value is a task that has no queue and never runs: its submitter writes its output, and moves it
// from DRAFT straight to FINISHED. So it is named, read, kept and freed as any result is.
#pragma once

#include "client/handle.h"

// With the lock held.
void value_commit(weir_pool *pool, struct task_entry *entry, size_t size);
