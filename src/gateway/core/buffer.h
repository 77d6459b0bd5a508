// A queue of bytes. A zeroed one is empty.
#pragma once

#include <stddef.h>

// Bytes that somebody else owns.
struct bytes {
    const unsigned char *data;
    size_t size;
};

struct buffer {
    unsigned char *bytes;
    size_t start;
    size_t end;
    size_t capacity;
};

static inline size_t buffer_size(const struct buffer *buffer)
{
    return buffer->end - buffer->start;
}

static inline unsigned char *buffer_front(const struct buffer *buffer)
{
    return buffer->bytes + buffer->start;
}

// Adds `size` bytes at the end, for the caller to fill. The rest may move. It does not return if
// there is no memory.
unsigned char *buffer_extend(struct buffer *buffer, size_t size);

void buffer_consume(struct buffer *buffer, size_t size);
void buffer_free(struct buffer *buffer);
