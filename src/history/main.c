// weir-history: the subcommands of `weir` that read the journal itself, and so work with no pool.
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "history/commands.h"

static const struct command commands[] = {
    {.name = "wait", .run = history_wait},   {.name = "logs", .run = history_logs},
    {.name = "why", .run = history_why},     {.name = "tasks", .run = history_tasks},
    {.name = "clean", .run = history_clean}, {.name = "retry", .run = history_retry},
};

int main(int argc, char **argv)
{
    for (size_t i = 0; argc > 1 && i < COUNT_OF(commands); i++)
        if (strcmp(argv[1], commands[i].name) == 0)
            return cli_run(&commands[i], argc - 1, argv + 1);

    fputs("weir-history is started by `weir`; see `weir --help`\n", stderr);
    return EXIT_FAILURE;
}
