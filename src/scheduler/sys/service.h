// The gateway and the journal's writer: a pool has one of each at most. Such a process asks the
// scheduler over its socket, and what it prints goes to the pool's log.
#pragma once

#include "scheduler/sys/ambient.h"
#include "scheduler/sys/events.h"

struct service {
    struct process_entry *entry;
    enum helper helper;
    event_handler *on_request;
};

// Listens again to one that an earlier scheduler started.
void service_resume(const struct service *service);

// The entry must not be live. An error has been logged.
int service_launch(const struct service *service);

// Logs all that a dead one left in its pipe.
void service_drain(const struct service *service);
