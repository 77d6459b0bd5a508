// A decoder with the faults of a real one. Its format is pairs of bytes: a count, and what to
// repeat.
//
//   cc -shared -fPIC decoder_task.c $(pkg-config --cflags --libs weir) -o decoder.so
#include <string.h>
#include <weir.h>

int decode(weir_call *call, const void *input, size_t size)
{
    const unsigned char *pairs = input;
    volatile size_t length = 0;

    for (size_t next = 0; next < size;) {
        // If the file is cut short, it follows a null pointer.
        const unsigned char *volatile letter = next + 1 < size ? &pairs[next + 1] : NULL;
        size_t count = pairs[next];
        char *output = weir_output(call, length + count);
        if (!output)
            return 1;
        memset(output + length, *letter, count); // NOLINT(clang-analyzer-core.NullDereference)
        length += count;

        // At a count of 0, it never moves on.
        next += count ? 2 : 0;
    }
    return 0;
}
