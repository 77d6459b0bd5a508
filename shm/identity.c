#include "shm/identity.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/units.h"

enum { LETTER_PROGRAM = 'p', LETTER_ENVIRONMENT = 'e' };

static const struct field {
    char letter;
    size_t offset;
} fields[] = {
    {'d', offsetof(struct identity, directory)}, {'u', offsetof(struct identity, umask)},
    {'l', offsetof(struct identity, library)},   {'f', offsetof(struct identity, fingerprint)},
    {'s', offsetof(struct identity, setup)},
};

static const char **field_in(const struct identity *identity, const struct field *field)
{
    return (const char **)((char *)identity + field->offset);
}

// Those of the pool, and then those of one task.
static const char *const own_variables[] = {
    "WEIR_POOL",  "WEIR_RUNTIME_DIR", "WEIR_NODE", "WEIR_WORKER", "WEIR_TASK",
    "WEIR_GUEST", "WEIR_ATTEMPT",     "WEIR_RANK", "WEIR_SIZE",   "WEIR_MIN",
};

bool identity_is_pools_variable(const char *variable)
{
    size_t length = strcspn(variable, "=");
    for (size_t i = 0; i < COUNT_OF(own_variables); i++)
        if (strlen(own_variables[i]) == length && memcmp(variable, own_variables[i], length) == 0)
            return true;
    return false;
}

void identity_unset_pools_variables(void)
{
    for (size_t i = 0; i < COUNT_OF(own_variables); i++)
        unsetenv(own_variables[i]);
}

struct fingerprint identity_fingerprint(const struct stat *status)
{
    struct fingerprint fingerprint;
    snprintf(fingerprint.text, sizeof fingerprint.text, "%lx:%lx:%lx:%lx.%lx", (long)status->st_dev,
             (long)status->st_ino, (long)status->st_size, (long)status->st_ctim.tv_sec,
             status->st_ctim.tv_nsec);
    return fingerprint;
}

static void put(FILE *stream, char letter, const char *text)
{
    if (text)
        fprintf(stream, "%c%s%c", letter, text, '\0');
}

int identity_seal(const struct identity *identity)
{
    char *bytes;
    size_t size;
    FILE *stream = open_memstream(&bytes, &size);
    if (!stream)
        return error_system("cannot describe the queue");

    for (size_t i = 0; i < COUNT_OF(fields); i++)
        put(stream, fields[i].letter, *field_in(identity, &fields[i]));
    for (const char *const *word = identity->program; word && *word; word++)
        put(stream, LETTER_PROGRAM, *word);
    for (const char *const *variable = identity->environment; variable && *variable; variable++)
        if (!identity_is_pools_variable(*variable))
            put(stream, LETTER_ENVIRONMENT, *variable);

    int fd = fclose(stream) == 0 ? file_seal("weir-identity", bytes, size) : -1;
    free(bytes);
    if (size > IDENTITY_SIZE_MAX) {
        file_close(&fd);
        return error_set(WEIR_ELIMIT, "the command and the environment are over the limit of %s",
                         units_size(IDENTITY_SIZE_MAX).text);
    }
    return fd >= 0 ? fd : error_system("cannot describe the queue");
}

// Lists the strings that have `letter`, and a NULL. Returns where the list ends.
static const char **gather(const char *bytes, size_t size, char letter, const char **list)
{
    for (const char *string = bytes; string < bytes + size; string += strlen(string) + 1)
        if (string[0] == letter)
            *list++ = string + 1;

    *list++ = NULL;
    return list;
}

int identity_decode(char *bytes, size_t size, struct identity *identity)
{
    *identity = (struct identity){.memory = {bytes}};

    size_t count = 0;
    for (const char *string = bytes; string < bytes + size; string += strlen(string) + 1, count++)
        for (size_t i = 0; i < COUNT_OF(fields); i++)
            if (string[0] == fields[i].letter)
                *field_in(identity, &fields[i]) = string + 1;

    const char **lists = calloc(count + 2, sizeof *lists);
    identity->memory[1] = lists;
    if (!lists || !identity->directory || !identity->umask) {
        identity_free(identity);
        return error_set(WEIR_EINVAL, "the queue's identity is incomplete");
    }

    const char **environment = gather(bytes, size, LETTER_PROGRAM, lists);
    gather(bytes, size, LETTER_ENVIRONMENT, environment);
    identity->program = lists;
    identity->environment = environment;
    return 0;
}

int identity_load(int fd, struct identity *identity)
{
    size_t size;
    char *bytes = file_load(fd, IDENTITY_SIZE_MAX, &size);
    if (!bytes)
        return error_system("cannot read the queue's identity");
    return identity_decode(bytes, size, identity);
}

void identity_free(struct identity *identity)
{
    free(identity->memory[0]);
    free(identity->memory[1]);
    *identity = (struct identity){0};
}
