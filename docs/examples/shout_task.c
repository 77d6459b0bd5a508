// cc -shared -fPIC shout_task.c $(pkg-config --cflags --libs weir) -o shout.so
#include <ctype.h>
#include <weir.h>

int shout(weir_call *call, const void *input, size_t size)
{
    char *output = weir_output(call, size);
    if (!output)
        return 1;

    for (size_t i = 0; i < size; i++)
        output[i] = (char)toupper(((const unsigned char *)input)[i]);
    return 0;
}
