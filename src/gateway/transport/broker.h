// The connection to NATS, driven from the gateway's loop. When it is lost, a thread makes a new
// one. libnats could reconnect by itself, but under an outside event loop it keeps its parser's
// state when it does, and reads the new stream as the rest of the message that was cut.
#pragma once

#include <poll.h>

#include "gateway/transport/seal.h"

struct subject {
    char text[128];
};

// With NULL, the subject that every gateway of the cluster hears.
struct subject broker_subject(const struct incarnation *incarnation);

// Subscribes to that and to the subject of `own`. Unless `patient`, it fails if no broker answers.
int broker_open(const struct incarnation *own, bool patient);

// Not 0 while it is connected, and different for each connection.
unsigned broker_connection(void);

struct pollfd broker_events(void);

// Delivers some of what has come: only a little at a time, so that answers leave while the rest is
// worked on. Of the messages that came together, those for this gateway alone are first.
void broker_read(bool is_readable,
                 void (*deliver)(bool is_direct, const unsigned char *message, size_t size));

// Whether it is connected, and the socket has taken all of the last round's messages. Publishing
// only then keeps stale messages out of libnats's buffers.
bool broker_is_ready(void);

size_t broker_size_max(void);
void broker_publish(const char *subject, const unsigned char *message, size_t size);

// Writes as much as the socket takes.
void broker_flush(void);
