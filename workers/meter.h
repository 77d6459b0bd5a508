// Measures the command that this worker runs, with its descendants, into the worker's slot.
#pragma once

#include "workers/worker.h"

// Just before the command is started.
void meter_start(const struct worker *worker);

// Takes a sample if one is due. Returns the milliseconds until the next.
int meter_poll(const struct worker *worker);

// For each process that the worker has waited for: the `ru_maxrss` that came with it.
void meter_note_exit(const struct worker *worker, long resident_kib);

// The command and its descendants are gone. Returns false if they have left the worker's cgroup
// unfit to measure another.
bool meter_finish(const struct worker *worker);

// Raises the cgroup's limit by the size of a command's input, which the worker is about to copy and
// which is not the command's to answer for.
void meter_allow_for_input(const struct worker *worker, size_t size);
