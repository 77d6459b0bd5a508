// One end of one of a command's streams, between a descriptor and a reliable stream. A source sends
// only as much as the sink has asked for, and the sink asks for more as it gets rid of what it has.
// So a slow reader slows the command, as a pipe would, and holds up nothing else.
#pragma once

#include "gateway/core/gateway.h"
#include "gateway/membership/peers.h"

#define RELAY_WINDOW_SIZE (256 * KIB)

struct relay {
    struct watch watch;
    struct peer *peer; // NULL once there is no more to say to it
    uint64_t outbound_task;
    int stream;
    Message__Kind says; // INPUT or OUTPUT for a source, WANTED or WRITTEN for a sink
    int fd;             // a pipe or a socket; -1 before it is attached, and once it is over
    uint64_t credit;
    uint64_t written;
    struct buffer pending;
    bool is_ending;
};

struct relay relay_make(struct peer *peer, uint64_t outbound_task, int stream, Message__Kind says);

// Takes the descriptor over, and makes it non-blocking.
void relay_attach(struct relay *relay, int fd);

// Takes data or credit, whichever the message has.
void relay_on_message(struct relay *relay, const Message *message, struct body body);

// For a source whose writers are gone: sends what is left, whatever the credit.
void relay_drain(struct relay *relay);

// For a sink: no more will come. It is over once its reader has taken it all, or has gone.
void relay_end(struct relay *relay);

void relay_close(struct relay *relay);
