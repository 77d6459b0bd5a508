#include "scheduler/config/host.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/cgroup.h"
#include "base/file.h"
#include "base/macros.h"
#include "base/process_tree.h"
#include "base/units.h"

enum { KERNEL_CPUS_MAX = 8192 };

// Returns the first number in the file, and the second if asked; 0 for "max" or no file.
static int64_t read_numbers(const char *folder, const char *name, int64_t *second)
{
    char path[2 * PATH_MAX];
    char text[64];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    if (!file_read_text(path, text, sizeof text))
        return 0;

    char *end;
    int64_t first = strtoll(text, &end, 10);
    if (second)
        *second = strtoll(end, NULL, 10);
    return first;
}

// A folder has the files of version 2 or those of version 1.
static void apply_folder(struct host *host, const char *folder)
{
    int64_t period = 0;
    int64_t quota = read_numbers(folder, "cpu.max", &period);
    if (quota <= 0) {
        quota = read_numbers(folder, "cpu.cfs_quota_us", NULL);
        period = read_numbers(folder, "cpu.cfs_period_us", NULL);
    }
    if (quota > 0 && period > 0 && quota * AMOUNT_ONE / period < host->cpu) {
        host->cpu = quota * AMOUNT_ONE / period;
        host->has_quota = true;
    }

    // Past memory.high nothing is killed, but all is slowed to a crawl.
    static const char *const limits[] = {"memory.max", "memory.high", "memory.limit_in_bytes"};
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        int64_t size = read_numbers(folder, limits[i], NULL);
        if (size > 0 && size < host->memory_size) {
            host->memory_size = size;
            snprintf(host->memory_cgroup, sizeof host->memory_cgroup, "%s", folder);
        }
    }
}

// Version 1 does not say how much of the kernel's own memory is cache, so none of it counts.
uint64_t host_cgroup_used_size(const char *folder)
{
    if (read_numbers(folder, "memory.current", NULL) > 0)
        return cgroup_read_memory(folder).used_size;

    int64_t used = read_numbers(folder, "memory.usage_in_bytes", NULL) -
                   read_numbers(folder, "memory.kmem.usage_in_bytes", NULL) -
                   (int64_t)cgroup_read(folder, "memory.stat", "\ntotal_inactive_file ") -
                   (int64_t)cgroup_read(folder, "memory.stat", "\ntotal_active_file ");
    return MAX(used, 0);
}

void host_apply_cgroups(struct host *host, const char *membership, const char *root)
{
    char *copy = strdup(membership);

    for (char *rest = copy; rest;) {
        char *path = strsep(&rest, "\n");
        strsep(&path, ":");
        const char *controllers = strsep(&path, ":");
        if (!path)
            continue;

        // A container may see only its own cgroup, at the root; the walk up gets there.
        char folder[PATH_MAX];
        size_t root_length = snprintf(folder, sizeof folder, "%s/%s", root, controllers);
        snprintf(folder, sizeof folder, "%s/%s%s", root, controllers, path);
        for (char *end = strchr(folder, '\0'); end && end >= folder + root_length;
             end = strrchr(folder, '/')) {
            *end = '\0';
            apply_folder(host, folder);
        }
    }
    free(copy);
}

struct host host_detect(void)
{
    // The affinity reflects the cpuset too.
    cpu_set_t affinity[KERNEL_CPUS_MAX / CPU_SETSIZE];
    bool known = sched_getaffinity(0, sizeof affinity, affinity) == 0;
    struct host host = {
        .cpus = process_tree_affinity(0),
        .cpu = (known ? CPU_COUNT_S(sizeof affinity, affinity) : 1) * AMOUNT_ONE,
        .memory_size = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE),
    };

    char membership[16384];
    if (file_read_text("/proc/self/cgroup", membership, sizeof membership))
        host_apply_cgroups(&host, membership, "/sys/fs/cgroup");

    // With less, a task with the default needs could never run.
    host.cpu = MAX(host.cpu, AMOUNT_ONE);
    return host;
}
