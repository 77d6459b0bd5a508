// A line carries letters between two gateways, each once and in order, over NATS, which may drop a
// message and limits its size. In each direction it is a stream of bytes:
//
//     the letter's size (4 bytes) | the body's size (8) | the letter | the body | the next...
//
// Packets cut it anywhere, so many small letters go in one and a large one in many. Each says how
// much of the other direction has arrived. If that stops moving, the sender goes back to the first
// byte that has not. At most a window is under way at a time.
#pragma once

#include <stdbool.h>

#include "cluster.pb-c.h"
#include "gateway/buffer.h"

// Starts zeroed.
struct line {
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

void line_free(struct line *line);

// Returns where the caller is to put the body.
unsigned char *line_write(struct line *line, const Letter *letter, size_t body_size);

// Calls `deliver` for each letter that is whole. False if the line holds nonsense.
bool line_read(struct line *line, void (*deliver)(void *, const Letter *, struct body),
               void *context);

// Fills in the line's part of a packet, with at most `size_max` of data. Returns whether there is
// any need to send it. The data is valid until the line next changes.
bool line_fill(struct line *line, Packet *packet, size_t size_max, int64_t now_ns);

// False if the packet acknowledges what was never written.
bool line_accept(struct line *line, const Packet *packet, int64_t now_ns);

// Goes back if it is time to, and returns whether it did.
bool line_resend_if_due(struct line *line, int64_t now_ns);

// Goes back, and forgets the stall. For when the broker has returned.
void line_restart(struct line *line);

// When the line next needs line_fill(), or NEVER_NS.
int64_t line_due_ns(const struct line *line);

// For a line to oneself: makes what has been written ready to be read.
void line_loop_back(struct line *line);
