// The functions that the harness submits.
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <weir.h>

#include "base/clock.h"
#include "perf/work.h"

weir_function echo, work, ends, now, own_pid, nap, crash;

int echo(weir_call *call, const void *input, size_t size)
{
    void *output = weir_output(call, size);
    if (!output)
        return 1;

    memcpy(output, input, size);
    return 0;
}

int work(weir_call *call, const void *input, size_t size)
{
    static unsigned steps;
    steps = steps ?: strtoul(getenv(WORK_VARIABLE) ?: "", NULL, 10);
    work_for(steps);
    return echo(call, input, size);
}

// Returns the first and the last word, which shows that the payload arrived without reading it all.
int ends(weir_call *call, const void *input, size_t size)
{
    uint64_t *output = weir_output(call, 2 * sizeof *output);
    output[0] = ((const uint64_t *)input)[0];
    output[1] = ((const uint64_t *)input)[size / sizeof *output - 1];
    return 0;
}

int now(weir_call *call, const void *input, size_t size)
{
    (void)input, (void)size;
    *(int64_t *)weir_output(call, sizeof(int64_t)) = clock_now_ns();
    return 0;
}

int own_pid(weir_call *call, const void *input, size_t size)
{
    (void)input, (void)size;
    *(pid_t *)weir_output(call, sizeof(pid_t)) = getpid();
    return 0;
}

int nap(weir_call *call, const void *input, size_t size)
{
    (void)call, (void)size;
    return usleep(*(const useconds_t *)input);
}

int crash(weir_call *call, const void *input, size_t size)
{
    (void)call, (void)input, (void)size;
    return raise(SIGKILL);
}
