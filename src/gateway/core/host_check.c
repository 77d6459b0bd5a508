#include "gateway/core/host_check.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/text.h"
#include "base/units.h"

enum { DIGESTS_KEPT = 64 };

static bool hash_file(int fd, struct digest *digest)
{
    static unsigned char data[256 * KIB];
    crypto_generichash_state state;
    crypto_generichash_init(&state, NULL, 0, sizeof digest->bytes);

    ssize_t size;
    while ((size = read(fd, data, sizeof data)) > 0)
        crypto_generichash_update(&state, data, size);
    crypto_generichash_final(&state, digest->bytes, sizeof digest->bytes);
    return size == 0;
}

static int digest_open_file(int fd, const char *path, struct digest *digest)
{
    static struct digest kept[DIGESTS_KEPT];
    static unsigned next;

    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_system("cannot read the library %s", path);
    if (!S_ISREG(status.st_mode) || (uint64_t)status.st_size > SPILL_SIZE_MAX)
        return error_set(WEIR_ELIMIT, "the library %s is not a file of at most %s", path,
                         units_size(SPILL_SIZE_MAX).text);

    digest->fingerprint = runtime_env_fingerprint(&status);
    for (size_t i = 0; i < DIGESTS_KEPT; i++) {
        if (strcmp(kept[i].fingerprint.text, digest->fingerprint.text) == 0) {
            *digest = kept[i];
            return 0;
        }
    }

    if (!hash_file(fd, digest))
        return error_system("cannot read the library %s", path);
    kept[next++ % DIGESTS_KEPT] = *digest;
    return 0;
}

int host_digest_library(const char *path, struct digest *digest)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    int error = digest_open_file(fd, path, digest);
    file_close(&fd);
    return error;
}

static bool is_program(int directory, const char *path)
{
    struct stat status;
    return fstatat(directory, path, &status, 0) == 0 && S_ISREG(status.st_mode) &&
           faccessat(directory, path, X_OK, 0) == 0;
}

// As execvp() would, in the runtime environment's directory and with its PATH.
static bool has_program(int directory, const struct runtime_env *runtime_env)
{
    const char *program = runtime_env->program[0];
    if (strchr(program, '/'))
        return is_program(directory, program);

    const char *folders = "/bin:/usr/bin";
    for (const char *const *variable = runtime_env->environment; *variable; variable++)
        if (text_starts_with(*variable, "PATH="))
            folders = *variable + strlen("PATH=");

    for (const char *folder = folders, *end = folder; *end; folder = end + 1) {
        char path[PATH_MAX];
        end = strchrnul(folder, ':');
        snprintf(path, sizeof path, "%.*s%s%s", (int)(end - folder), folder,
                 end > folder ? "/" : "", program);
        if (is_program(directory, path))
            return true;
    }
    return false;
}

static int check_program(int directory, const struct runtime_env *runtime_env, int *code)
{
    const char *program = runtime_env->program[0];
    if (!program || has_program(directory, runtime_env))
        return 0;

    bool exists = strchr(program, '/') && faccessat(directory, program, F_OK, 0) == 0;
    *code = exists ? EACCES : ENOENT;
    return error_set(WEIR_ENOENT, exists ? "it cannot run \"%s\"" : "it has no command \"%s\"",
                     program);
}

int host_check_place(const struct runtime_env *runtime_env, int *code)
{
    int directory = open(runtime_env->directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int error = directory < 0 || faccessat(directory, ".", X_OK, 0) < 0
                    ? error_system("cannot enter the directory %s", runtime_env->directory)
                    : check_program(directory, runtime_env, code);
    file_close(&directory);
    return error;
}
