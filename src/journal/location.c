#include "journal/location.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/path.h"
#include "base/text.h"

enum { LOCK_RETRY_MS = 10, LOCK_TRIES_MAX = 500 };

static bool find_state_dir(const char *setting, char path[PATH_MAX])
{
    const char *given = *setting ? setting : text_variable("WEIR_STATE_DIR");
    if (given)
        return path_resolve(given, path);

    // The XDG specification has a relative path ignored.
    const char *state_home = text_variable("XDG_STATE_HOME");
    if (state_home && *state_home == '/')
        return path_format(path, "%s/weir", state_home);

    char home[PATH_MAX];
    const struct passwd *user = text_variable("HOME") ? NULL : getpwuid(geteuid());
    return path_resolve(text_variable("HOME")
                            ?: user ? user->pw_dir
                                    : "/",
                        home) &&
           path_format(path, "%s/.local/state/weir", home[1] ? home : "");
}

int location_find(const struct folder *folder, const char *state_dir, char path[PATH_MAX])
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    for (char *slash; (slash = strchr(host, '/'));)
        *slash = '_';

    char suffix[32] = "";
    if (folder->is_chosen)
        snprintf(suffix, sizeof suffix, "-%016" PRIx64,
                 hash_bytes(folder->path, strlen(folder->path)));

    char state[PATH_MAX];
    if (!find_state_dir(state_dir, state) ||
        !path_format(path, "%s/%s@%s-%u%s", state, folder->pool, host, geteuid(), suffix))
        return error_system("cannot name the journal's folder");
    return 0;
}

enum presence location_look(const char *folder)
{
    char path[PATH_MAX];
    struct stat status;
    if (!path_format(path, "%s/" LOCATION_JOURNAL, folder))
        return JOURNAL_ABSENT;
    if (lstat(path, &status) == 0)
        return JOURNAL_PRESENT;
    return errno == EACCES                       ? JOURNAL_FORBIDDEN
           : errno == ENOENT || errno == ENOTDIR ? JOURNAL_ABSENT
                                                 : JOURNAL_PRESENT;
}

bool location_sync(const char *folder)
{
    // Some file systems have no such thing to do, and say so.
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool is_synced = fd >= 0 && (fsync(fd) == 0 || errno == EINVAL || errno == EROFS);
    file_close(&fd);
    return is_synced;
}

int location_create(const char *folder)
{
    char path[PATH_MAX];
    if (!path_format(path, "%s/" LOCATION_LOGS, folder) || !path_make_folders(path) ||
        chmod(folder, 0700) < 0)
        return error_set(WEIR_ESYSTEM,
                         "cannot create the journal in %s: %s; start the pool with another "
                         "WEIR_STATE_DIR, or with --set journal=off",
                         folder, strerror(errno));

    // It may not be ours to read those that were there before.
    for (char *slash; (slash = strrchr(path, '/')) && slash > path;) {
        *slash = '\0';
        location_sync(path);
    }
    return 0;
}

int location_lock(const char *folder)
{
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (int tries = 0; fd >= 0 && tries < LOCK_TRIES_MAX; tries++) {
        if (flock(fd, LOCK_EX | LOCK_NB) == 0)
            return fd;
        if (errno != EWOULDBLOCK)
            break;
        poll(NULL, 0, LOCK_RETRY_MS);
    }

    file_close(&fd);
    return errno == EWOULDBLOCK
               ? error_set(WEIR_EEXIST, "another pool is using the journal in %s", folder)
               : error_system("cannot lock the journal in %s", folder);
}

int64_t location_room(const char *folder)
{
    struct statvfs status;
    if (statvfs(folder, &status) < 0 || status.f_blocks == 0)
        return INT64_MAX;
    return (int64_t)((geteuid() == 0 ? status.f_bfree : status.f_bavail) * status.f_frsize);
}
