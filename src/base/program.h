// Runs another project's program, such as sbatch or systemctl, to its end.
#pragma once

#include <stdbool.h>
#include <stdio.h>

// Returns its stdout, to be closed; or NULL with the error described. Its stderr is ours, unless it
// is to be quiet.
FILE *program_run(const char *const *words, const char *input, bool is_quiet);
