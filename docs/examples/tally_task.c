// The workers' half of tally.c.
//
//   cc -shared -fPIC tally_task.c $(pkg-config --cflags --libs weir) -o tally.so
#include <weir.h>

int square(weir_call *call, const void *input, size_t size)
{
    (void)size;
    long number = *(const long *)input;
    *(long *)weir_output(call, sizeof number) = number * number;
    return 0;
}

int start_tally(void **state)
{
    static long total;
    *state = &total;
    return 0;
}

// Adds the result of the task that it waited for, and returns the total so far.
int add(weir_call *call, const void *input, size_t size)
{
    (void)input, (void)size;
    long *total = call->state;
    weir_result squared;
    if (weir_dependency(call, 0, &squared) < 0)
        return 1;

    *total += *(const long *)squared.data;
    *(long *)weir_output(call, sizeof *total) = *total;
    return 0;
}
