// The runtime environments that queues and workers have, and how workers fare in taking them on.
#pragma once

#include "shm/control.h"

// Finds or enters the runtime environment in the sealed file `fd`, which stays the caller's.
int runtime_envs_find(int fd, runtime_env_id *runtime_env);
void runtime_envs_sweep(void);

// A worker has, or has not, got as far as being able to run tasks. A failure that it could not
// explain may be bad luck, so only several in a row break the runtime environment.
void runtime_envs_note_success(runtime_env_id runtime_env);
void runtime_envs_note_failure(runtime_env_id runtime_env, bool certain, const char *message);

// After a failure no worker is started for a while. If the runtime environment is broken,
// `*message` says why its tasks are to fail meanwhile; else it is NULL.
bool runtime_envs_is_resting(runtime_env_id runtime_env, const char **message);
