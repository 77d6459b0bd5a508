// Slurm, through its commands. What they print on stderr goes to ours.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum slurm_state { JOB_PENDING, JOB_RUNNING, JOB_ENDING };

struct slurm_job {
    uint64_t id;
    enum slurm_state state;
};

// This user's jobs of that name, up to `max` of them. Returns how many, or an error.
int slurm_list(const char *name, struct slurm_job *jobs, int max);

// `words` is the whole sbatch command, ended by NULL.
int slurm_submit(const char *const *words, const char *script, uint64_t *id);

// With `only_pending`, one that has meanwhile started goes on.
int slurm_cancel(uint64_t id, bool only_pending);
