// A reliable stream carries messages between two gateways, each once and in order, over NATS, which
// may drop a message and limits its size. In each direction it is a stream of bytes:
//
//     the message's size (4 bytes) | the body's size (8) | the message | the body | the next...
//
// Packets cut it anywhere, so many small messages go in one and a large one in many. Each says how
// much of the other direction has arrived. If that stops moving, the sender goes back to the first
// byte that has not. At most a window is under way at a time.
#pragma once

#include <stdbool.h>

#include "cluster.pb-c.h"
#include "gateway/core/buffer.h"

// Starts zeroed.
struct reliable_stream {
    struct buffer out; // from `delivered` on
    uint64_t delivered;
    uint64_t sent;
    int64_t stalled_since_ns; // 0 while nothing is under way
    int64_t resend_ns;
    unsigned resends; // since the last progress

    struct buffer in;
    uint64_t received;
    uint64_t acknowledged;
    int64_t acknowledge_ns; // when to say so even with nothing to send; or 0
};

struct body {
    const unsigned char *bytes;
    size_t size;
};

void stream_free(struct reliable_stream *line);

// Returns where the caller is to put the body.
unsigned char *stream_write(struct reliable_stream *line, const Message *message, size_t body_size);

// Calls `deliver` for each message that is whole. False if the reliable stream holds nonsense.
bool stream_read(struct reliable_stream *line,
                 void (*deliver)(void *, const Message *, struct body), void *context);

// Fills in the reliable stream's part of a packet, with at most `size_max` of data. Returns whether
// there is any need to send it. The data is valid until the reliable stream next changes.
bool stream_fill(struct reliable_stream *line, Packet *packet, size_t size_max, int64_t now_ns);

// False if the packet acknowledges what was never written.
bool stream_accept(struct reliable_stream *line, const Packet *packet, int64_t now_ns);

// Goes back if it is time to, and returns whether it did.
bool stream_resend_if_due(struct reliable_stream *line, int64_t now_ns);

// Goes back, and forgets the stall. For when the broker has returned.
void stream_restart(struct reliable_stream *line);

// When the reliable stream next needs stream_fill(), or NEVER_NS.
int64_t stream_due_ns(const struct reliable_stream *line);

// For a reliable stream to oneself: makes what has been written ready to be read.
void stream_loop_back(struct reliable_stream *line);
