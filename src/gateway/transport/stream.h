// A reliable stream carries frames between two gateways, each once and in order, in packets that
// may be lost and whose size is limited. In each direction it is a run of bytes:
//
//     kind (4 bytes) | the head's size (4) | the body's size (8) | head | body | the next frame...
//
// Packets cut it anywhere, so many small frames go in one and a large one in many. Each says how
// much of the other direction has arrived. If that stops moving, the sender goes back to the first
// byte that has not. At most a window is under way at a time.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "gateway/core/buffer.h"

// Starts zeroed.
struct stream {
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

// What the three mean is up to the user.
struct frame {
    uint32_t kind;
    struct bytes head;
    struct bytes body;
};

// The stream's part of a packet.
struct slice {
    uint64_t received; // of the other direction
    uint64_t offset;
    struct bytes data;
};

void stream_free(struct stream *stream);

// Returns where the caller is to put the head, and after that the body.
unsigned char *stream_write(struct stream *stream, uint32_t kind, size_t head_size,
                            size_t body_size);

// What `delivered` will be when all that has been written has arrived.
static inline uint64_t stream_end(const struct stream *stream)
{
    return stream->delivered + buffer_size(&stream->out);
}

// Delivers each frame that is whole. False if the stream holds nonsense, or `deliver` says so.
bool stream_read(struct stream *stream, bool (*deliver)(void *context, const struct frame *frame),
                 void *context);

// Cuts the next slice, of at most `size_max`, and returns whether there is any need to send it. Its
// data is valid until the stream next changes.
bool stream_cut(struct stream *stream, struct slice *slice, size_t size_max, int64_t now_ns);

// False if the slice acknowledges what was never written.
bool stream_accept(struct stream *stream, const struct slice *slice, int64_t now_ns);

// Goes back if it is time to, and returns whether it did.
bool stream_resend_if_due(struct stream *stream, int64_t now_ns);

// Goes back, and forgets the stall. For when the broker has returned.
void stream_restart(struct stream *stream);

// When the stream next needs stream_cut(), or NEVER_NS.
int64_t stream_due_ns(const struct stream *stream);

// For a stream to oneself: makes what has been written ready to be read.
void stream_loop_back(struct stream *stream);
