#include "gateway/transport/stream.h"

#include <string.h>

#include "base/limits.h"
#include "base/macros.h"
#include "base/units.h"

#define WINDOW_SIZE MIB
#define ACKNOWLEDGE_NS (10 * MILLISECOND_NS)
#define RESEND_FIRST_NS (100 * MILLISECOND_NS)
#define MESSAGE_SIZE_MAX (64 * MIB)

// A number takes a tag and up to ten bytes.
#define NUMBERS_SIZE_MAX (message__descriptor.n_fields * 12)

enum { RESEND_DOUBLINGS_MAX = 3 };

struct __attribute__((packed)) frame {
    uint32_t message_size;
    uint64_t body_size;
};

void stream_free(struct reliable_stream *line)
{
    buffer_free(&line->out);
    buffer_free(&line->in);
    *line = (struct reliable_stream){0};
}

// Measuring a message costs as much as packing it, and those that come with each task are small.
unsigned char *stream_write(struct reliable_stream *line, const Message *message, size_t body_size)
{
    size_t room =
        message->text || message->terms ? message__get_packed_size(message) : NUMBERS_SIZE_MAX;
    unsigned char *bytes = buffer_extend(&line->out, sizeof(struct frame) + room + body_size);
    struct frame frame = {message__pack(message, bytes + sizeof frame), body_size};

    buffer_retract(&line->out, room - frame.message_size);
    return (unsigned char *)mempcpy(bytes, &frame, sizeof frame) + frame.message_size;
}

bool stream_read(struct reliable_stream *line,
                 void (*deliver)(void *, const Message *, struct body), void *context)
{
    for (struct frame frame; buffer_size(&line->in) >= sizeof frame;) {
        const unsigned char *bytes = buffer_front(&line->in);
        memcpy(&frame, bytes, sizeof frame);
        if (frame.message_size > MESSAGE_SIZE_MAX || frame.body_size > SHARED_MEMORY_MAX)
            return false;

        size_t size = sizeof frame + frame.message_size + frame.body_size;
        if (buffer_size(&line->in) < size)
            break;

        Message *message = message__unpack(NULL, frame.message_size, bytes + sizeof frame);
        if (!message)
            return false;
        deliver(context, message, (struct body){bytes + size - frame.body_size, frame.body_size});
        message__free_unpacked(message, NULL);
        buffer_consume(&line->in, size);
    }
    return true;
}

bool stream_fill(struct reliable_stream *line, Packet *packet, size_t size_max, int64_t now_ns)
{
    size_t under_way = line->sent - line->delivered;
    size_t size = MIN(MIN(buffer_size(&line->out), WINDOW_SIZE) - under_way, size_max);
    packet->received = line->received;
    packet->offset = line->sent;
    packet->data = (ProtobufCBinaryData){size, size ? buffer_front(&line->out) + under_way : NULL};
    if (size == 0 && (!line->acknowledge_ns || now_ns < line->acknowledge_ns))
        return false;

    if (size > 0 && under_way == 0)
        line->resend_ns = now_ns + (RESEND_FIRST_NS << MIN(line->resends, RESEND_DOUBLINGS_MAX));
    if (size > 0 && !line->stalled_since_ns)
        line->stalled_since_ns = now_ns;
    line->sent += size;
    line->acknowledged = line->received;
    line->acknowledge_ns = 0;
    return true;
}

static void take_acknowledgement(struct reliable_stream *line, uint64_t received, int64_t now_ns)
{
    buffer_consume(&line->out, received - line->delivered);
    line->delivered = received;
    line->sent = MAX(line->sent, received);
    line->resends = 0;
    line->resend_ns = now_ns + RESEND_FIRST_NS;
    line->stalled_since_ns = line->sent > line->delivered ? now_ns : 0;
}

bool stream_accept(struct reliable_stream *line, const Packet *packet, int64_t now_ns)
{
    if (packet->received > line->delivered + buffer_size(&line->out))
        return false;
    if (packet->received > line->delivered)
        take_acknowledgement(line, packet->received, now_ns);
    if (packet->data.len == 0)
        return true;

    // What lies beyond a gap is dropped, and will come again.
    uint64_t known = line->received - packet->offset;
    if (packet->offset <= line->received && known < packet->data.len) {
        size_t size = packet->data.len - known;
        memcpy(buffer_extend(&line->in, size), packet->data.data + known, size);
        line->received += size;
    }

    if (line->received - line->acknowledged >= WINDOW_SIZE / 4)
        line->acknowledge_ns = now_ns;
    else if (!line->acknowledge_ns)
        line->acknowledge_ns = now_ns + ACKNOWLEDGE_NS;
    return true;
}

bool stream_resend_if_due(struct reliable_stream *line, int64_t now_ns)
{
    if (line->sent == line->delivered || now_ns < line->resend_ns)
        return false;

    line->sent = line->delivered;
    line->resends++;
    return true;
}

void stream_restart(struct reliable_stream *line)
{
    line->sent = line->delivered;
    line->resends = 0;
    line->stalled_since_ns = 0;
}

int64_t stream_due_ns(const struct reliable_stream *line)
{
    return MIN(line->sent > line->delivered ? line->resend_ns : NEVER_NS,
               line->acknowledge_ns ?: NEVER_NS);
}

void stream_loop_back(struct reliable_stream *line)
{
    struct buffer empty = line->in;
    line->in = line->out;
    line->out = empty;
}
