// The workers' half of gzip.c.
//
//   cc -shared -fPIC gzip_task.c $(pkg-config --cflags --libs weir) -lz -o gzip_task.so
#include <weir.h>
#include <zlib.h>

enum { GZIP_WINDOW_BITS = 15 + 16, MEMORY_LEVEL = 8 };

// Each worker makes one compressor, and uses it for all its tasks.
int make_compressor(void **state)
{
    static z_stream stream;
    *state = &stream;
    return deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS, MEMORY_LEVEL,
                        Z_DEFAULT_STRATEGY);
}

int compress_piece(weir_call *call, const void *input, size_t size)
{
    z_stream *stream = call->state;
    deflateReset(stream);

    // Ask for the most that it could take, write in place, and then give back the rest.
    stream->avail_out = deflateBound(stream, size);
    stream->next_out = weir_output(call, stream->avail_out);
    stream->avail_in = size;
    stream->next_in = (Bytef *)input;
    if (deflate(stream, Z_FINISH) != Z_STREAM_END)
        return 1;

    weir_output(call, stream->total_out);
    return 0;
}
