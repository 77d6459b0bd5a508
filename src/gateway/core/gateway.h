// What all parts of the gateway share: the pool, the time, the log and the loop's wake-ups.
//
// The gateway is a worker to its own pool and a client to the others'. It is one thread, but for
// libnats's own and those that wait on users' streams.
//
//     as an origin                              as a target
//     outbound channel       a channel whose work may go
//     route        one queue to one node        inbound queue   the queue here that stands for it
//     outbound task       a task that is away          inbound task         the task here
//     away bundle  a bundle that is away        inbound bundle  the group of one bundle here
//
// A task goes out through outbound channels.c, spill.c, destinations.c, routes.c and outbound
// tasks.c, and comes in through messages.c, inbound_queues.c and inbound tasks.c. Between them lie
// peers.c, line.c, seal.c and broker.c.
//
// This node is a peer of its own, so work that the gateway places here takes the same path. The
// gateway keeps nothing that outlives it: to its pool and to its peers, its death is a crash of all
// that it had in hand.
#pragma once

#include <poll.h>

#include "base/macros.h"
#include "shm/wire.h"

extern weir_pool *pool;
extern const struct segment *segment;
extern const struct control *control;
extern const struct membership *membership;
extern struct gateway_slot *gateway_slot;
extern int64_t now_ns; // when the present round of the loop began

// Connects to the pool, and sets the pointers above.
int gateway_open(void);

_Noreturn void gateway_exit(void);

void gateway_log(const char *format, ...) PRINTF_LIKE(1);

// Exits, with the present error's detail as the reason.
_Noreturn void gateway_fail(void);

// Zeroed. It does not return if there is no memory.
void *gateway_allocate(size_t size);

// link_ask(), for the requests that only the gateway may make.
int gateway_ask(struct request *request, uint64_t *value, struct fds *received);

// Tells the pool whether the gateway has work in hand.
void gateway_set_busy(bool is_busy);

// Begins a round: sleeps until it is rung, a time has come, or the broker's descriptor or a watched
// one is ready. Returns whether gateway_dispatch_watches() has anything to do.
bool gateway_sleep(struct pollfd *broker);

// The loop is to go round again by then. It forgets this in each round.
void gateway_wake_by(int64_t time_ns);

// `ready` is called whenever the descriptor becomes readable or writable.
struct watch {
    void (*ready)(struct watch *watch);
};
void gateway_watch(int fd, struct watch *watch);
void gateway_dispatch_watches(void);

// Stops watching it, and closes it with file_close().
void gateway_close(int *fd);
