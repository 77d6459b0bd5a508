#include "scheduler/sys/ambient.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"

const struct pool_setup *setup;
const struct settings *settings;
const struct segment *segment;
pid_t scheduler_pid;
int64_t now_ns;

void ambient_start(const struct pool_setup *given)
{
    setup = given;
    settings = &given->settings;
    segment = &given->segment;
    scheduler_pid = getpid();
    ambient_read_clock();
}

void ambient_read_clock(void)
{
    now_ns = clock_now_ns();
}

void *must_have(void *allocated)
{
    if (!allocated)
        abort();
    return allocated;
}
