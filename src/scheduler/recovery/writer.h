// Keeps a writer running for the journal, from when that is first used.
#pragma once

#include "scheduler/sys/events.h"
#include "shm/control.h"

void writer_start(struct process_entry *given, event_handler *on_request);

// Clears up after one that has died, and starts one if it is due.
void writer_look(void);

// The same, and replaces one that is stopped. Returns whether the ticks must go on for it.
bool writer_tick(void);

void writer_kill(void);

// For when nothing else is left of the pool. Returns whether the writer is still at work.
bool writer_dismiss(void);
