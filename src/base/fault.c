#include "base/fault.h"

#ifdef WEIR_FAULTS

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static struct fault_trap *trap;

// Looked for again at each point, so that a test's child can join in after the fork.
static void find_trap(void)
{
    const char *path = getenv("WEIR_FAULT_FILE");
    int fd = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (fd < 0)
        return;

    void *mapping = mmap(NULL, sizeof *trap, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    trap = mapping == MAP_FAILED ? NULL : mapping;
    close(fd);
}

void fault_reach(enum fault fault)
{
    if (!trap)
        find_trap();

    int armed = fault;
    if (!trap || atomic_load(&trap->armed) != armed ||
        !atomic_compare_exchange_strong(&trap->armed, &armed, FAULT_COUNT))
        return;

    atomic_store(&trap->victim, getpid());
    kill(getpid(), trap->signal);
}

#endif
