// The keeper is the parent of the scheduler and of the workers, and a subreaper for all below them.
// It does as little as it can, because the pool ends if it dies.
//
// The scheduler is a clone that shares the keeper's descriptor table. Every socket, pidfd and
// stream that a scheduler receives is thus the keeper's from that instant, and its successor's,
// with no message between them that a death could cut in half.
#pragma once

#include "scheduler/sys/ambient.h"

// Runs the pool until it ends, and returns an exit status. `owner` is a pidfd, or -1.
int keeper_run(struct pool_setup *given, int owner);

// Whether the pool has restored its tasks, and joined its cluster if it has one.
bool keeper_is_ready(const struct segment *segment);
