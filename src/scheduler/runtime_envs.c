#include "scheduler/runtime_envs.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/file.h"
#include "scheduler/log.h"
#include "scheduler/pool.h"
#include "shm/runtime_env.h"

#define REST_FIRST_NS (10 * MILLISECOND_NS)
#define REST_BROKEN_NS (250 * MILLISECOND_NS)

enum { UNEXPLAINED_FAILURES_MAX = 5, REST_DOUBLINGS_MAX = 5 };

static struct trouble {
    int failures;
    int breaks;
    int64_t rest_until_ns;
    char *message;
} troubles[RUNTIME_ENV_COMMANDS + 1];

// FNV-1a. It only saves reading every file.
static uint64_t hash_of(const char *bytes, size_t size)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ (unsigned char)bytes[i]) * 0x100000001b3;
    return hash;
}

static bool holds(int fd, const char *bytes, size_t size)
{
    size_t known_size;
    char *known = file_load(fd, size, &known_size);
    bool same = known && known_size == size && memcmp(known, bytes, size) == 0;
    free(known);
    return same;
}

static runtime_env_id look_up(const char *bytes, size_t size, uint64_t hash)
{
    FOR_EACH_LIVE(runtime_env, control->runtime_envs) {
        const struct runtime_env_entry *entry = &control->runtime_envs.at[runtime_env];
        if (entry->hash == hash && holds(entry->fd, bytes, size))
            return runtime_env;
    }
    return 0;
}

int runtime_envs_find(int fd, runtime_env_id *runtime_env)
{
    size_t size;
    char *bytes = file_load(fd, RUNTIME_ENV_SIZE_MAX, &size);
    if (!bytes)
        return error_system("cannot read the queue's runtime environment");

    uint64_t hash = hash_of(bytes, size);
    *runtime_env = look_up(bytes, size, hash);
    free(bytes);
    if (*runtime_env)
        return 0;

    *runtime_env = TABLE_VACANCY(control->runtime_envs);
    if (!*runtime_env)
        return error_set(WEIR_ELIMIT, "the pool has too many different libraries and environments");

    struct runtime_env_entry *entry = &control->runtime_envs.at[*runtime_env];
    entry->hash = hash;
    entry->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (entry->fd < 0)
        return error_system("the pool cannot keep another descriptor (see ulimit -n)");

    entry->live = true;
    return 0;
}

void runtime_envs_sweep(void)
{
    bool used[RUNTIME_ENV_COMMANDS + 1] = {0};
    FOR_EACH_LIVE(queue, control->queues)
        used[control->queues.at[queue].runtime_env] = true;
    FOR_EACH_LIVE(channel, control->channels)
        if (!is_groups_own(channel))
            used[control->channels.at[channel].key.as.work.runtime_env] = true;
    FOR_EACH_LIVE(worker, control->workers)
        used[control->workers.at[worker].runtime_env] = true;

    FOR_EACH_LIVE(runtime_env, control->runtime_envs) {
        if (used[runtime_env])
            continue;

        control->runtime_envs.at[runtime_env].live = false;
        file_close(&control->runtime_envs.at[runtime_env].fd);
        runtime_envs_note_success(runtime_env);
    }
}

void runtime_envs_note_success(runtime_env_id runtime_env)
{
    free(troubles[runtime_env].message);
    troubles[runtime_env] = (struct trouble){0};
}

void runtime_envs_note_failure(runtime_env_id runtime_env, bool certain, const char *message)
{
    struct trouble *trouble = &troubles[runtime_env];
    log_line("a worker could not start: %s", message);

    // Workers that were started together fail together, and count once.
    if (now_ns < trouble->rest_until_ns && (trouble->message || !certain))
        return;

    free(trouble->message);
    trouble->message = NULL;
    if (certain || ++trouble->failures >= UNEXPLAINED_FAILURES_MAX) {
        trouble->message = strdup(message);
        trouble->rest_until_ns = now_ns + (REST_BROKEN_NS << trouble->breaks);
        trouble->breaks = MIN(trouble->breaks + 1, REST_DOUBLINGS_MAX);
    } else {
        trouble->rest_until_ns = now_ns + REST_FIRST_NS * trouble->failures;
    }
}

bool runtime_envs_is_resting(runtime_env_id runtime_env, const char **message)
{
    bool resting = now_ns < troubles[runtime_env].rest_until_ns;
    *message = resting ? troubles[runtime_env].message : NULL;
    return resting;
}
