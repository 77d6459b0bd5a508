// weir-worker: the pool's own worker program.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include <weir.h>

#include "base/process.h"

// SIGHUP means that the keeper has died, so nobody else will clear up after this worker's tasks.
static void end_with_descendants(int signal)
{
    process_end_descendants();
    raise(signal);
}

int main(void)
{
    prctl(PR_SET_NAME, "weir-worker");
    sigaction(SIGHUP,
              &(struct sigaction){.sa_handler = end_with_descendants, .sa_flags = SA_RESETHAND},
              NULL);

    // What a task prints just before it crashes is what its author most wants to see.
    setvbuf(stdout, NULL, _IOLBF, 0);

    if (weir_serve(NULL, NULL) == 0)
        return EXIT_SUCCESS;

    fprintf(stderr, "weir-worker: %s\n", weir_error_detail());
    return EXIT_FAILURE;
}
