#include "gateway/transport/stream.h"

#include <string.h>

#include "base/limits.h"
#include "base/macros.h"
#include "base/units.h"

#define WINDOW_SIZE MIB
#define ACKNOWLEDGE_NS (10 * MILLISECOND_NS)
#define RESEND_FIRST_NS (100 * MILLISECOND_NS)
#define HEAD_SIZE_MAX (64 * MIB)

enum { RESEND_DOUBLINGS_MAX = 3 };

struct prefix {
    uint32_t kind;
    uint32_t head_size;
    uint64_t body_size;
};

void stream_free(struct stream *stream)
{
    buffer_free(&stream->out);
    buffer_free(&stream->in);
    *stream = (struct stream){0};
}

unsigned char *stream_write(struct stream *stream, uint32_t kind, size_t head_size,
                            size_t body_size)
{
    struct prefix prefix = {kind, head_size, body_size};
    return mempcpy(buffer_extend(&stream->out, sizeof prefix + head_size + body_size), &prefix,
                   sizeof prefix);
}

bool stream_read(struct stream *stream, bool (*deliver)(void *context, const struct frame *frame),
                 void *context)
{
    for (struct prefix prefix; buffer_size(&stream->in) >= sizeof prefix;) {
        memcpy(&prefix, buffer_front(&stream->in), sizeof prefix);
        if (prefix.head_size > HEAD_SIZE_MAX || prefix.body_size > SHARED_MEMORY_MAX)
            return false;

        size_t size = sizeof prefix + prefix.head_size + prefix.body_size;
        if (buffer_size(&stream->in) < size)
            break;

        struct bytes head = {buffer_front(&stream->in) + sizeof prefix, prefix.head_size};
        struct frame frame = {prefix.kind, head, {head.data + head.size, prefix.body_size}};
        if (!deliver(context, &frame))
            return false;
        buffer_consume(&stream->in, size);
    }
    return true;
}

bool stream_cut(struct stream *stream, struct slice *slice, size_t size_max, int64_t now_ns)
{
    size_t under_way = stream->sent - stream->delivered;
    size_t size = MIN(MIN(buffer_size(&stream->out), WINDOW_SIZE) - under_way, size_max);
    if (size == 0 && (!stream->acknowledge_ns || now_ns < stream->acknowledge_ns))
        return false;

    const unsigned char *data = size > 0 ? buffer_front(&stream->out) + under_way : NULL;
    *slice = (struct slice){stream->received, stream->sent, {data, size}};
    if (size > 0 && under_way == 0)
        stream->resend_ns =
            now_ns + (RESEND_FIRST_NS << MIN(stream->resends, RESEND_DOUBLINGS_MAX));
    if (size > 0 && !stream->stalled_since_ns)
        stream->stalled_since_ns = now_ns;
    stream->sent += size;
    stream->acknowledged = stream->received;
    stream->acknowledge_ns = 0;
    return true;
}

static void take_acknowledgement(struct stream *stream, uint64_t received, int64_t now_ns)
{
    buffer_consume(&stream->out, received - stream->delivered);
    stream->delivered = received;
    stream->sent = MAX(stream->sent, received);
    stream->resends = 0;
    stream->resend_ns = now_ns + RESEND_FIRST_NS;
    stream->stalled_since_ns = stream->sent > stream->delivered ? now_ns : 0;
}

bool stream_accept(struct stream *stream, const struct slice *slice, int64_t now_ns)
{
    if (slice->received > stream_end(stream))
        return false;
    if (slice->received > stream->delivered)
        take_acknowledgement(stream, slice->received, now_ns);
    if (slice->data.size == 0)
        return true;

    // What lies beyond a gap is dropped, and will come again.
    uint64_t known = stream->received - slice->offset;
    if (slice->offset <= stream->received && known < slice->data.size) {
        size_t size = slice->data.size - known;
        memcpy(buffer_extend(&stream->in, size), slice->data.data + known, size);
        stream->received += size;
    }

    if (stream->received - stream->acknowledged >= WINDOW_SIZE / 4)
        stream->acknowledge_ns = now_ns;
    else if (!stream->acknowledge_ns)
        stream->acknowledge_ns = now_ns + ACKNOWLEDGE_NS;
    return true;
}

bool stream_resend_if_due(struct stream *stream, int64_t now_ns)
{
    if (stream->sent == stream->delivered || now_ns < stream->resend_ns)
        return false;

    stream->sent = stream->delivered;
    stream->resends++;
    return true;
}

void stream_restart(struct stream *stream)
{
    stream->sent = stream->delivered;
    stream->resends = 0;
    stream->stalled_since_ns = 0;
}

int64_t stream_due_ns(const struct stream *stream)
{
    return MIN(stream->sent > stream->delivered ? stream->resend_ns : NEVER_NS,
               stream->acknowledge_ns ?: NEVER_NS);
}

void stream_loop_back(struct stream *stream)
{
    struct buffer empty = stream->in;
    stream->in = stream->out;
    stream->out = empty;
}
