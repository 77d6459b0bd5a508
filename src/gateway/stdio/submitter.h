// The streams of a command that is on another node, at its origin: its submitter's own descriptors,
// or the log of a detached one.
#pragma once

#include "gateway/outbound/routes.h"

struct streams;

int streams_open(const struct route *route, uint64_t outbound_task, weir_task id,
                 struct streams **streams);

// OUTPUT or WANTED.
void streams_on_message(struct streams *streams, const Message *message, struct body body);

// The command is over, and has read this much of its stdin. If that is a file, the rest is put
// back.
void streams_end(struct streams *streams, uint64_t read_size);

bool streams_are_written(const struct streams *streams);

// The errno of a write that failed, unless for want of a reader; or 0.
int streams_write_error(const struct streams *streams);

// NULL is allowed.
void streams_close(struct streams *streams);
