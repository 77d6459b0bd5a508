#include "base/program.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"

FILE *program_run(const char *const *words, const char *input, bool is_quiet)
{
    int in = file_seal("weir-input", input, strlen(input));
    int out = memfd_create("weir-answer", MFD_CLOEXEC);
    lseek(in, 0, SEEK_SET);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, in, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, out, STDOUT_FILENO);
    if (is_quiet)
        posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);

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
