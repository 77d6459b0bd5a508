#include "base/cgroup.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/path.h"

enum { OPEN_FOLDERS_MAX = 8, RETRY_MS = 2 };

bool cgroup_write(const char *folder, const char *file, const char *format, ...)
{
    char text[64];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    char path[PATH_MAX];
    int fd = path_format(path, "%s/%s", folder, file) ? open(path, O_WRONLY | O_CLOEXEC) : -1;
    bool is_written = fd >= 0 && file_write(fd, text, strlen(text));
    file_close(&fd);
    return is_written;
}

uint64_t cgroup_read(const char *folder, const char *file, const char *label)
{
    char path[PATH_MAX];
    uint64_t number;
    return path_format(path, "%s/%s", folder, file) && file_read_number(path, label, &number)
               ? number
               : 0;
}

int64_t cgroup_cpu_ns(const char *folder)
{
    return (int64_t)cgroup_read(folder, "cpu.stat", "usage_usec ") * MICROSECOND_NS;
}

static uint64_t statistic(const char *text, const char *label)
{
    const char *line = strstr(text, label);
    return line ? strtoull(line + strlen(label), NULL, 10) : 0;
}

struct cgroup_memory cgroup_read_memory(const char *folder)
{
    // Caches may be growing or shrinking, so the lower total is the one that cannot mislead.
    char path[PATH_MAX];
    char text[8 * 1024] = "";
    uint64_t total = cgroup_read(folder, "memory.current", "");
    if (path_format(path, "%s/memory.stat", folder))
        file_read_text(path, text, sizeof text);
    total = MIN(total, cgroup_read(folder, "memory.current", ""));

    uint64_t cache = statistic(text, "\ninactive_file ") + statistic(text, "\nactive_file ") +
                     statistic(text, "\nslab_reclaimable ");
    uint64_t used = total - MIN(cache, total);
    return (struct cgroup_memory){used, MIN(statistic(text, "\nshmem "), used), cache,
                                  cgroup_read(folder, "memory.swap.current", "")};
}

void cgroup_kill(const char *folder)
{
    cgroup_write(folder, "cgroup.kill", "1");
}

static int remove_if_folder(const char *path, const struct stat *status, int kind,
                            struct FTW *place)
{
    (void)status;
    (void)place;
    if (kind == FTW_DP)
        rmdir(path);
    return 0;
}

bool cgroup_remove(const char *folder, int64_t timeout_ns)
{
    for (int64_t end_ns = time_after(clock_now_ns(), timeout_ns);; poll(NULL, 0, RETRY_MS)) {
        if (rmdir(folder) == 0 || errno == ENOENT)
            return true;

        cgroup_kill(folder);
        nftw(folder, remove_if_folder, OPEN_FOLDERS_MAX, FTW_DEPTH | FTW_PHYS);
        if (clock_now_ns() >= end_ns)
            return access(folder, F_OK) < 0;
    }
}
