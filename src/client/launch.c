// A private pool is an ordinary one whose keeper watches its owner. The keeper detaches itself, so
// that the owner never has a child to wait for, and it holds a pidfd, not a parent-death signal,
// which the exit of the launching thread would set off.
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/install.h"
#include "base/process.h"
#include "base/text.h"
#include "client/handle.h"
#include "client/options.h"

enum { FIXED_ARGUMENTS_MAX = 16 };

// A copy that no descriptor of the child's is about to be moved onto.
static int move_clear(int fd)
{
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, LAUNCH_REPORT_FD + 1);
    file_close(&fd);
    return copy;
}

static int spawn_and_wait(const char *const *arguments, int owner, int report)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, owner, LAUNCH_OWNER_FD);
    posix_spawn_file_actions_adddup2(&actions, report, LAUNCH_REPORT_FD);

    pid_t pid;
    errno = posix_spawn(&pid, arguments[0], &actions, NULL, (char *const *)arguments, environ);
    int error = errno ? error_system("cannot run %s", arguments[0]) : 0;
    posix_spawn_file_actions_destroy(&actions);

    if (!error)
        TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    return error;
}

static int run_keeper(const char *const *arguments)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return error_system("cannot create a pipe");

    int report = move_clear(ends[1]);
    int owner = move_clear(process_open(getpid()));
    int error = owner >= 0 && report >= 0 ? spawn_and_wait(arguments, owner, report)
                                          : error_system("cannot open a pidfd");

    struct reply reply = {0};
    if (!error && read(ends[0], &reply, sizeof reply) != sizeof reply)
        error = error_set(WEIR_ESYSTEM, "%s ended before the pool was up", arguments[0]);
    if (reply.error)
        error = error_set(reply.error, "%s", reply.detail);

    file_close(&ends[0]);
    file_close(&report);
    file_close(&owner);
    return error;
}

static int start_pool(const weir_pool_options *options, const char *name)
{
    size_t setting_count = text_count(options->settings);
    const char **arguments = calloc(FIXED_ARGUMENTS_MAX + 2 * setting_count, sizeof *arguments);
    if (!arguments)
        return error_system("cannot start a pool");

    char path[PATH_MAX];
    char workers[16];
    snprintf(workers, sizeof workers, "%d", options->workers);

    const char **next = arguments;
    *next++ = install_path(start_pool, "weir-keeper", path);
    *next++ = "--private";
    *next++ = "--pool";
    *next++ = name;
    *next++ = "--resources";
    *next++ = options->resources ?: "";
    if (options->workers) {
        *next++ = "--workers";
        *next++ = workers;
    }
    for (size_t i = 0; i < setting_count; i++) {
        *next++ = "--set";
        *next++ = options->settings[i];
    }

    int error = run_keeper(arguments);
    free(arguments);
    return error;
}

int weir_launch(const weir_pool_options *given, weir_pool **pool)
{
    *pool = NULL;

    uint32_t random = 0;
    char name[POOL_NAME_SIZE];
    getentropy(&random, sizeof random);
    snprintf(name, sizeof name, "private-%d-%08" PRIx32, getpid(), random);

    weir_pool_options options;
    int error = options_read(&options, sizeof options, given, "weir_pool_options");
    error = error ?: start_pool(&options, name);
    error = error ?: weir_connect(name, pool);
    if (!error)
        (*pool)->is_private = true;
    return error;
}
