#include "base/path.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

bool path_format(char path[PATH_MAX], const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path, PATH_MAX, format, arguments);
    va_end(arguments);

    if (length >= PATH_MAX)
        errno = ENAMETOOLONG;
    return length < PATH_MAX;
}

bool path_resolve(const char *path, char resolved[PATH_MAX])
{
    if (realpath(path, resolved))
        return true;

    char rest[PATH_MAX];
    if (!path_format(rest, "%s", path) || !realpath(*path == '/' ? "/" : ".", resolved))
        return false;

    for (char *next = rest, *name; (name = strsep(&next, "/"));) {
        char joined[PATH_MAX];
        if (!*name || strcmp(name, ".") == 0)
            continue;
        if (!path_format(joined, "%s/%s", resolved[1] ? resolved : "", name))
            return false;
        if (!realpath(joined, resolved))
            path_format(resolved, "%s", joined);
    }
    return true;
}

bool path_make_folders(const char *path)
{
    char part[PATH_MAX];
    if (mkdir(path, 0700) == 0 || errno == EEXIST)
        return true;
    if (errno != ENOENT || !path_format(part, "%s/", path))
        return false;

    for (char *slash = part; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (mkdir(part, 0700) < 0 && errno != EEXIST)
            return false;
    }
    return true;
}
