// What clients and workers ask of the scheduler, over a SOCK_SEQPACKET socket. No task passes
// through here while a pool is busy.
//
// The scheduler removes a request from the socket only after it has replied, so its successor may
// see the same request again. Every request is therefore safe to repeat, and the asker skips
// replies whose serial is not that of its latest request.
#pragma once

#include <sys/types.h>

#include "shm/segment.h"

enum {
    WIRE_FDS_MAX = 4,

    // What a new worker finds open. The variable tells it that it was started by a pool.
    WORKER_SOCKET_FD = 3,
#define WORKER_VARIABLE "WEIR_WORKER"

    // What the keeper of a private pool finds open: its owner's pidfd, and a pipe for one reply.
    LAUNCH_OWNER_FD = 3,
    LAUNCH_REPORT_FD = 4,
};

//  request            fields                        descriptors           reply
enum request_kind {
    REQUEST_HELLO = 1,   //                          pidfd (clients)       id; segment, doorbell
    REQUEST_OPEN_QUEUE,  // terms, name, needs       identity, 0/3 streams queue
    REQUEST_CLOSE_QUEUE, // subject: queue
    REQUEST_GROW,        // subject: task (workers); number: size class
    REQUEST_POLL,        //                          eventfd
    REQUEST_DETACH,      // subject: a draft                               task
    REQUEST_CANCEL,      // subject: task
    REQUEST_SIGNAL,      // subject: task; number: signal
    REQUEST_SET_CAP,     // name; number: cap
    REQUEST_REPORT,      // name: its subject                              a sealed file
    REQUEST_STOP,        // number: whether to drain
    REQUEST_DESCRIBE,    // subject: queue, or 0 for the worker itself     identity, 0/3 streams
    REQUEST_KINDS,
};

// In both, `version` comes first in every version.
struct request {
    uint32_t version;
    uint32_t kind;
    uint64_t serial;
    uint64_t subject;
    int64_t number;
    struct queue_terms terms;
    char name[CLASS_NAME_SIZE];
    char needs[NEEDS_TEXT_SIZE];
};

struct reply {
    uint32_t version;
    int32_t error;
    uint64_t serial; // 0 if it refuses the connection
    uint64_t value;
    char detail[MESSAGE_SIZE];
};

struct fds {
    int count;
    int at[WIRE_FDS_MAX];
};

void fds_close(struct fds *fds);

bool wire_send(int socket, const void *message, size_t size, const struct fds *fds, int flags);

// Returns the message's true size, 0 at the end of the stream, or -1 and errno. With EMFILE, the
// message has been read but its descriptors did not fit.
ssize_t wire_receive(int socket, void *message, size_t size, struct fds *fds, int flags);

// Checks all that can be checked of a request without the books.
int wire_check_request(const struct request *request, ssize_t size);

// One side of a conversation with the scheduler. Not for use by two threads at once.
struct link {
    int socket;
    uint64_t serial;
};

// Sends a request and waits for the reply, however long the scheduler takes. Returns the reply's
// error, or WEIR_ECLOSED if the pool hangs up. `value`, `sent` and `received` may be NULL.
int link_ask(struct link *link, struct request *request, const struct fds *sent, uint64_t *value,
             struct fds *received);

// Says hello, and maps the segment. Returns the caller's id as a client or as a worker.
int link_greet(struct link *link, const struct fds *sent, struct segment *segment);
