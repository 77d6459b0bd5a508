// Chaos for the journal: clients use detached tasks in a named pool that is killed and started
// again and again. ledger.h says what is checked. With JOURNAL_CHAOS_KEEP set, a run's folder
// stays.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/journal_chaos/modes.h"
#include "tests/journal_chaos/task.h"

enum { EXIT_USAGE = 2 };

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    if (strcmp(mode, "task") == 0 && argc == 3)
        return task_run_command(argv[2]);

    int passed;
    if (strcmp(mode, "random") == 0 && argc > 2) {
        passed = random_run(strtoul(argv[2], NULL, 10), argc > 3 ? strtoul(argv[3], NULL, 10) : 1);
    } else if (strcmp(mode, "points") == 0) {
        passed = points_run(argc > 2 ? argv[2] : "*");
    } else {
        fputs("usage: weir-journal-chaos random KILLS [SEED]   strikes at random\n"
              "       weir-journal-chaos points [PATTERN]      strikes at the journal's fault "
              "points, in a build with FAULTS=1\n",
              stderr);
        return EXIT_USAGE;
    }

    printf("%d passed, 0 failed\n", passed);
    return passed == 0;
}
