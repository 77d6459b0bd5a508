// An actor is a channel that takes one lease and keeps it, with a worker that serves nothing else.
// Its tasks are on the same path as any. This module keeps its name and counts its deaths.
#pragma once

#include "shm/wire.h"

int actors_enter(const struct channel_options *channel_options, actor_id *actor);

// The channel of the living actor with this name, or 0.
channel_id actors_find(const char *name);

// Safe to repeat for the same worker.
void actors_note_death(const struct worker_entry *worker, const char *death);

void actors_set_deaths(actor_id actor, int deaths, const char *cause);

// If the channel is an actor with no restarts left, the message for its tasks; else NULL.
const char *actors_epitaph(channel_id channel);

void actors_sweep(void);
