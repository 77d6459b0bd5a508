// Starting a worker or the gateway as a child of the keeper, so that it outlives this scheduler.
#pragma once

#include "scheduler/scheduler.h"
#include "shm/control.h"

// Fills in the entry and makes it live. If it fails, the entry is not live.
int spawn_helper(struct worker_entry *entry, enum helper helper);

// Completes an entry that an earlier scheduler made. False if no process was started.
bool spawn_resume(struct worker_entry *entry);

// Frees the entry of one that has gone, or never started.
void spawn_vacate(struct worker_entry *entry);
