#include "base/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"

int folder_locate(struct folder *folder, const char *name)
{
    name = name ?: text_variable("WEIR_POOL") ?: "default";
    size_t length =
        strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.");
    if (length == 0 || name[length] || !text_copy(folder->pool, sizeof folder->pool, name))
        return error_set(WEIR_EINVAL,
                         "\"%.100s\" is not a pool name: 1 to %d letters, digits, '_', '-' or '.'",
                         name, POOL_NAME_SIZE - 1);

    const char *chosen = text_variable("WEIR_RUNTIME_DIR");
    char parent[PATH_MAX];
    if (!path_resolve(chosen ?: text_variable("XDG_RUNTIME_DIR") ?: "/tmp", parent) ||
        !path_format(folder->path, "%s/weir-%u-%s", parent, geteuid(), name))
        return error_set(WEIR_ELIMIT, "the path of the runtime folder is too long");

    // A cron job may name a login's folder, to reach that login's pool.
    char of_login[32];
    snprintf(of_login, sizeof of_login, "/run/user/%u", geteuid());
    folder->is_chosen = chosen && strcmp(parent, of_login) != 0;
    return 0;
}

int folder_open(const char *path, bool create)
{
    if (create && !path_make_folders(path))
        return error_system("cannot create %s", path);

    int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT)
        return error_set(WEIR_ENOPOOL, "there is no folder %s", path);
    if (fd < 0 && errno != EACCES)
        return error_system("cannot open %s", path);

    struct stat status;
    if (fstat(fd, &status) < 0 || status.st_uid != geteuid()) {
        file_close(&fd);
        return error_set(WEIR_EACCES, "%s belongs to another user", path);
    }
    return fd;
}

void folder_clear(const char *path)
{
    int fd = folder_open(path, false);
    DIR *entries = fdopendir(fd);
    if (!entries) {
        file_close(&fd);
        return;
    }

    for (const struct dirent *entry; (entry = readdir(entries));)
        unlinkat(fd, entry->d_name, 0);
    closedir(entries);
}

void folder_remove(const char *path)
{
    folder_clear(path);
    rmdir(path);
}
