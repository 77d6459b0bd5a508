#include "cli/slurm.h"

#include <errno.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"

// Returns its stdout, to be closed; or NULL with the error described.
static FILE *run(const char *const *words, const char *input)
{
    int in = file_seal("weir-script", input, strlen(input));
    int out = memfd_create("weir-answer", MFD_CLOEXEC);
    lseek(in, 0, SEEK_SET);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, in, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, out, STDOUT_FILENO);

    pid_t pid;
    int status = -1;
    errno = posix_spawnp(&pid, words[0], &actions, NULL, (char *const *)words, environ);
    if (errno)
        error_describe_errno("cannot run %s", words[0]);
    else if (waitpid(pid, &status, 0) < 0 || status != 0)
        error_describe("%s failed", words[0]);
    posix_spawn_file_actions_destroy(&actions);
    file_close(&in);

    FILE *output = status == 0 && lseek(out, 0, SEEK_SET) == 0 ? fdopen(out, "r") : NULL;
    if (!output)
        file_close(&out);
    return output;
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
