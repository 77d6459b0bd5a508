#include "gateway/core/buffer.h"

#include <stdlib.h>
#include <string.h>

#include "base/limits.h"
#include "base/macros.h"

#define CAPACITY_MIN (4 * KIB)
#define CAPACITY_KEPT (4 * MIB)

unsigned char *buffer_extend(struct buffer *buffer, size_t size)
{
    // Moving only when that halves it at least keeps the cost linear.
    size_t used = buffer_size(buffer);
    if (buffer->end + size > buffer->capacity && buffer->start > used) {
        memcpy(buffer->bytes, buffer_front(buffer), used);
        buffer->start = 0;
        buffer->end = used;
    }

    if (buffer->end + size > buffer->capacity || !buffer->bytes) {
        buffer->capacity = MAX(MAX(2 * buffer->end, buffer->end + size), CAPACITY_MIN);
        buffer->bytes = reallocarray(buffer->bytes, buffer->capacity, 1);
        if (!buffer->bytes)
            abort();
    }

    buffer->end += size;
    return buffer->bytes + buffer->end - size;
}

void buffer_consume(struct buffer *buffer, size_t size)
{
    buffer->start += size;
    if (buffer->start < buffer->end)
        return;

    buffer->start = buffer->end = 0;
    if (buffer->capacity > CAPACITY_KEPT)
        buffer_free(buffer);
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->bytes);
    *buffer = (struct buffer){0};
}
