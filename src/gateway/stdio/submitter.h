// A command's streams at its origin: its submitter's own descriptors, or the log of a detached one.
// Those may block, and cannot be made not to without changing them for the submitter too. So each
// that is in use has a thread, which copies between it and a relay's socket.
#pragma once

#include "gateway/membership/peers.h"

struct submitter;

// `task` is the number by which the peer knows `id`. NULL if the queue has gone.
struct submitter *submitter_open(const struct peer *peer, uint64_t task, Stdio kind, queue_id queue,
                                 weir_task id);

// The command is over, and has read this much of its stdin. If that is a file, the rest is put
// back.
void submitter_end(struct submitter *submitter, uint64_t stdin_read);

// Whether the output has all been written. A reader may never take it, so a task that has been
// cancelled waits only for its log.
bool submitter_is_flushed(const struct submitter *submitter, bool is_cancelled);

// Returns the errno of a write to stdout that failed, unless for want of a reader; or 0.
int submitter_close(struct submitter *submitter);
