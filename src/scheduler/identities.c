#include "scheduler/identities.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/file.h"
#include "scheduler/log.h"
#include "scheduler/pool.h"
#include "shm/identity.h"

#define REST_FIRST_NS (10 * MILLISECOND_NS)
#define REST_BROKEN_NS (250 * MILLISECOND_NS)

enum { UNEXPLAINED_FAILURES_MAX = 5, REST_DOUBLINGS_MAX = 5 };

static struct trouble {
    int failures;
    int breaks;
    int64_t rest_until_ns;
    char *message;
} troubles[IDENTITY_COMMANDS + 1];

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

static identity_id look_up(const char *bytes, size_t size, uint64_t hash)
{
    FOR_EACH_LIVE(identity, books->identities) {
        const struct identity_entry *entry = &books->identities.at[identity];
        if (entry->hash == hash && holds(entry->fd, bytes, size))
            return identity;
    }
    return 0;
}

int identities_find(int fd, identity_id *identity)
{
    size_t size;
    char *bytes = file_load(fd, IDENTITY_SIZE_MAX, &size);
    if (!bytes)
        return error_system("cannot read the queue's identity");

    uint64_t hash = hash_of(bytes, size);
    *identity = look_up(bytes, size, hash);
    free(bytes);
    if (*identity)
        return 0;

    *identity = TABLE_VACANCY(books->identities);
    if (!*identity)
        return error_set(WEIR_ELIMIT, "the pool has too many different libraries and environments");

    struct identity_entry *entry = &books->identities.at[*identity];
    entry->hash = hash;
    entry->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (entry->fd < 0)
        return error_system("the pool cannot keep another descriptor (see ulimit -n)");

    entry->live = true;
    return 0;
}

void identities_sweep(void)
{
    bool used[IDENTITY_COMMANDS + 1] = {0};
    FOR_EACH_LIVE(queue, books->queues)
        used[books->queues.at[queue].identity] = true;
    FOR_EACH_LIVE(channel, books->channels)
        used[books->channels.at[channel].key.identity] = true;
    FOR_EACH_LIVE(worker, books->workers)
        used[books->workers.at[worker].identity] = true;

    FOR_EACH_LIVE(identity, books->identities) {
        if (used[identity])
            continue;

        books->identities.at[identity].live = false;
        file_close(&books->identities.at[identity].fd);
        identities_note_success(identity);
    }
}

void identities_note_success(identity_id identity)
{
    free(troubles[identity].message);
    troubles[identity] = (struct trouble){0};
}

void identities_note_failure(identity_id identity, bool certain, const char *message)
{
    struct trouble *trouble = &troubles[identity];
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

bool identities_is_resting(identity_id identity, const char **message)
{
    bool resting = now_ns < troubles[identity].rest_until_ns;
    *message = resting ? troubles[identity].message : NULL;
    return resting;
}
