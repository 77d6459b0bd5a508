// An actor is a channel that takes one lease and keeps it, with a worker that serves nothing else.
// Its tasks are on the same path as any. This table has its name and counts its deaths.
#pragma once

#include "base/id_set.h"
#include "scheduler/sys/ambient.h"

void actors_start(struct actor_table *given);

static inline const struct actor_entry *actors_at(actor_id actor)
{
    return &segment->control->actors.at[actor];
}

// Whether it has died with no restart left. 0 is allowed.
static inline bool actors_is_dead(actor_id actor)
{
    return actors_at(actor)->deaths > actors_at(actor)->restarts;
}

int actors_enter(const char *name, int restarts, actor_id *actor);
void actors_set_deaths(actor_id actor, int deaths, const char *cause);
void actors_sweep(const struct id_set *in_use);
