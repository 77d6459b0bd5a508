#include "gateway/membership/message.h"

#include <sodium.h>
#include <string.h>

#include "base/limits.h"
#include "base/macros.h"
#include "base/text.h"
#include "base/units.h"

#define INTERVAL_MAX_NS (60 * SECOND_NS)

// All the members of the oneof lie in the same place.
static ProtobufCMessage **content_of(Message *message)
{
    return (ProtobufCMessage **)&message->offer;
}

unsigned char *message_write(struct stream *stream, const ProtobufCMessage *message,
                             size_t body_size)
{
    const ProtobufCFieldDescriptor *field = message__descriptor.fields;
    while (field->descriptor != message->descriptor)
        field++;

    size_t size = protobuf_c_message_get_packed_size(message);
    unsigned char *head = stream_write(stream, field->id, size, body_size);
    return head + protobuf_c_message_pack(message, head);
}

static bool is_name(const char *text, size_t size)
{
    return strlen(text) < size && text_is_utf8(text);
}

static bool is_sound(const Heartbeat *heartbeat)
{
    bool sound = is_name(heartbeat->node, NODE_NAME_SIZE) &&
                 is_name(heartbeat->labels, LABELS_SIZE) && heartbeat->interval_ns > 0 &&
                 heartbeat->interval_ns <= INTERVAL_MAX_NS;
    for (size_t i = 0; i < heartbeat->n_resources; i++)
        sound &= is_name(heartbeat->resources[i]->name, RESOURCE_NAME_SIZE);
    return sound;
}

bool message_unpack(const struct frame *frame, Message *message)
{
    *message = (Message)MESSAGE__INIT;
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field(&message__descriptor, frame->kind);
    if (!field)
        return true;

    ProtobufCMessage *content =
        protobuf_c_message_unpack(field->descriptor, NULL, frame->head.size, frame->head.data);
    message->kind_case = frame->kind;
    *content_of(message) = content;
    if (content && (frame->kind != MESSAGE__KIND_HEARTBEAT || is_sound((Heartbeat *)content)))
        return true;

    message_free(message);
    return false;
}

void message_free(Message *message)
{
    protobuf_c_message_free_unpacked(*content_of(message), NULL);
}

uint64_t name_hash(const char *name)
{
    static const unsigned char key[crypto_shorthash_KEYBYTES];
    uint64_t hash;
    crypto_shorthash((unsigned char *)&hash, (const unsigned char *)name, strlen(name), key);
    return hash;
}

int name_hash_compare(const void *one, const void *other)
{
    uint64_t a = *(const uint64_t *)one;
    uint64_t b = *(const uint64_t *)other;
    return COMPARE_NUMBERS(a, b);
}

int cap_compare(const void *one, const void *other)
{
    return name_hash_compare(&(*(Cap *const *)one)->class_hash,
                             &(*(Cap *const *)other)->class_hash);
}
