#include "base/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static int locate(struct folder *folder, const char *name, bool create)
{
    name = name ?: variable("WEIR_POOL") ?: "default";
    size_t length =
        strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.");
    if (length == 0 || name[length] || !text_copy(folder->pool, sizeof folder->pool, name))
        return error_set(WEIR_EINVAL,
                         "\"%.100s\" is not a pool name: 1 to %d letters, digits, '_', '-' or '.'",
                         name, POOL_NAME_SIZE - 1);

    const char *parent = variable("WEIR_RUNTIME_DIR") ?: variable("XDG_RUNTIME_DIR") ?: "/tmp";
    if (create)
        mkdir(parent, 0700);

    char absolute[PATH_MAX];
    if (snprintf(folder->path, sizeof folder->path, "%s/weir-%u-%s",
                 realpath(parent, absolute) ?: parent, geteuid(), name) >= PATH_MAX)
        return error_set(WEIR_ELIMIT, "the path of the runtime folder is too long");
    return 0;
}

int folder_open(struct folder *folder, const char *name, bool create)
{
    folder->fd = -1;
    int error = locate(folder, name, create);
    if (error)
        return error;

    if (create && mkdir(folder->path, 0700) < 0 && errno != EEXIST)
        return error_system("cannot create %s", folder->path);

    folder->fd = open(folder->path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder->fd < 0 && errno == ENOENT)
        return WEIR_ENOPOOL;
    if (folder->fd < 0 && errno != EACCES)
        return error_system("cannot open %s", folder->path);

    struct stat status;
    if (fstat(folder->fd, &status) < 0 || status.st_uid != geteuid()) {
        file_close(&folder->fd);
        return error_set(WEIR_EACCES, "%s belongs to another user", folder->path);
    }
    return 0;
}

struct sockaddr_un folder_socket(int folder, const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", folder, name);
    return address;
}

void folder_clear(const struct folder *folder)
{
    DIR *entries = fdopendir(openat(folder->fd, ".", O_RDONLY | O_CLOEXEC));
    if (!entries)
        return;

    for (const struct dirent *entry; (entry = readdir(entries));)
        unlinkat(folder->fd, entry->d_name, 0);
    closedir(entries);
}

void folder_remove(const struct folder *folder)
{
    folder_clear(folder);
    rmdir(folder->path);
}

struct log_name folder_task_log(weir_task task, bool older)
{
    struct log_name name;
    snprintf(name.text, sizeof name.text, "task-%" PRIu64 "%s", task,
             older ? FOLDER_OLDER_SUFFIX : "");
    return name;
}

void folder_append(struct task_log *log, const void *data, size_t size)
{
    struct log_name name = folder_task_log(log->task, false);
    if (log->size >= log->size_max) {
        file_close(&log->fd);
        renameat(log->folder, name.text, log->folder, folder_task_log(log->task, true).text);
    }

    // An earlier attempt may have begun the log.
    if (log->fd < 0) {
        log->fd = openat(log->folder, name.text, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
        log->size = MAX(lseek(log->fd, 0, SEEK_END), 0);
    }

    if (file_write(log->fd, data, size))
        log->size += size;
}
