// The messages of cluster.proto as frames of a reliable stream. A frame's kind is the number of the
// field in Message's oneof, and its head is that field alone, so that packing a task's few numbers
// need not walk past all the other kinds.
#pragma once

#include "cluster.pb-c.h"
#include "gateway/transport/stream.h"

// MESSAGE(cancel_task, .task = 7) is a CancelTask.
#define MESSAGE(name, ...) \
    (&(__typeof__(*(Message){0}.name)){PROTOBUF_C_MESSAGE_INIT(&name##__descriptor), __VA_ARGS__})

// Returns where the caller is to put the body.
unsigned char *message_write(struct stream *stream, const ProtobufCMessage *message,
                             size_t body_size);

// False if it is garbled. One of an unknown kind is left with none.
bool message_unpack(const struct frame *frame, Message *message);
void message_free(Message *message);

// The hash by which a heartbeat names a class or an actor.
uint64_t name_hash(const char *name);

// For qsort() and bsearch(): of hashes, and of pointers to caps.
int name_hash_compare(const void *one, const void *other);
int cap_compare(const void *one, const void *other);
