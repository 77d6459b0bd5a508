#include "cli/slurm.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/program.h"

static FILE *run(const char *const *words, const char *input)
{
    return program_run(words, input, false);
}

static enum slurm_state state_of(const char *text)
{
    if (strstr(text, "RUNNING"))
        return JOB_RUNNING;
    return strstr(text, "PENDING") || strstr(text, "CONFIGURING") ? JOB_PENDING : JOB_ENDING;
}

int slurm_list(const char *name, struct slurm_job *jobs, int max)
{
    FILE *output = run((const char *[]){"squeue", "--me", "--all", "--noheader", "--name", name,
                                        "--format", "%i %T", NULL},
                       "");
    if (!output)
        return WEIR_ESYSTEM;

    int count = 0;
    for (char line[256], *state; count < max && fgets(line, sizeof line, output); count++) {
        jobs[count].id = strtoull(line, &state, 10);
        jobs[count].state = state_of(state);
    }
    fclose(output);
    return count;
}

int slurm_submit(const char *const *words, const char *script, uint64_t *id)
{
    FILE *output = run(words, script);
    if (!output)
        return WEIR_ESYSTEM;

    // With --parsable it is the id, and perhaps ";CLUSTER".
    char line[256];
    *id = fgets(line, sizeof line, output) ? strtoull(line, NULL, 10) : 0;
    fclose(output);
    return *id ? 0 : error_set(WEIR_ESYSTEM, "sbatch printed no job id");
}

int slurm_cancel(uint64_t id, bool only_pending)
{
    char number[32];
    snprintf(number, sizeof number, "%" PRIu64, id);
    FILE *output = run(only_pending ? (const char *[]){"scancel", "--state=PENDING", number, NULL}
                                    : (const char *[]){"scancel", number, NULL},
                       "");
    return output ? fclose(output) : WEIR_ESYSTEM;
}
