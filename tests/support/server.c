// A worker in the manner of another language's: it answers with the name of the function.
#include <string.h>

#include <weir.h>

static int answer(weir_call *call, const void *input, size_t size)
{
    (void)input, (void)size;
    char *output = weir_output(call, strlen(call->state) + strlen(call->function) + 1);
    stpcpy(stpcpy(output, call->state), call->function);
    return 0;
}

int main(int argc, char **argv)
{
    return argc != 2 || weir_serve(answer, argv[1]) != 0;
}
