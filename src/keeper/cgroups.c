#include "keeper/cgroups.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/cgroup.h"
#include "base/file.h"
#include "base/path.h"
#include "base/program.h"
#include "base/text.h"

#define ROOT "/sys/fs/cgroup"
#define PREFIX "weir-"
#define MAIN PREFIX "main"
#define ADVICE                                                                                  \
    "; start the pool with `systemctl --user start weir`, or with `systemd-run --user --scope " \
    "-p Delegate=yes weir start`"

enum { EMPTYING_ROUNDS_MAX = 16 };

static bool has_file(const char *folder, const char *file, int mode)
{
    char path[PATH_MAX];
    return path_format(path, "%s/%s", folder, file) && access(path, mode) == 0;
}

static bool read_file(const char *folder, const char *file, char *text, size_t size)
{
    char path[PATH_MAX];
    return path_format(path, "%s/%s", folder, file) && file_read_text(path, text, size);
}

// ---- Finding the given cgroup -------------------------------------------------------------------

static int find_own(char folder[PATH_MAX])
{
    struct statfs system;
    if (statfs(ROOT, &system) < 0 || system.f_type != CGROUP2_SUPER_MAGIC)
        return error_set(WEIR_ENOENT,
                         "this host has no cgroup v2 at " ROOT
                         "; its administrator can boot it with systemd.unified_cgroup_hierarchy=1");

    char text[2 * PATH_MAX] = "\n";
    file_read_text("/proc/self/cgroup", text + 1, sizeof text - 1);
    char *path = strstr(text, "\n0::/");
    if (!path || strstr(path, "/.."))
        return error_set(WEIR_ENOENT, "this process's cgroup is not under " ROOT ADVICE);

    path += strlen("\n0::");
    *strchrnul(path, '\n') = '\0';
    return path_format(folder, ROOT "%s", path[1] ? path : "")
               ? 0
               : error_system("cannot name this process's cgroup");
}

// Whether somebody has said that we may arrange it: systemd by its mark, a container by making it
// the root, or an administrator by making it ours.
static bool is_delegated(const char *folder)
{
    char mark;
    if (strcmp(folder, ROOT) == 0 || getxattr(folder, "user.delegate", &mark, 1) == 1 ||
        getxattr(folder, "trusted.delegate", &mark, 1) == 1)
        return true;
    return !has_file(folder, "..", W_OK);
}

// A user's own systemd sets no mark in older versions, such as 252, so it has to be asked.
static bool is_delegated_by_user_manager(const char *folder)
{
    const char *words[] = {
        "systemctl", "--user", "show", "--property=Delegate", "--", strrchr(folder, '/') + 1, NULL};
    FILE *output = strstr(folder, "/user@") ? program_run(words, "", true) : NULL;
    if (!output)
        return false;

    char line[32];
    bool is_given = fgets(line, sizeof line, output) && strcmp(line, "Delegate=yes\n") == 0;
    fclose(output);
    return is_given;
}

// Not a service: once that had cgroups under it, systemd could not start an ExecStop= in it.
static bool is_only_ours(const char *folder)
{
    char own[32];
    char all[64];
    snprintf(own, sizeof own, "%d\n", getpid());
    return strcmp(strrchr(folder, '.') ?: "", ".service") != 0 &&
           read_file(folder, "cgroup.procs", all, sizeof all) && strcmp(all, own) == 0;
}

static int find_given(char folder[PATH_MAX])
{
    int error = find_own(folder);
    if (error)
        return error;

    // An earlier pool has arranged it.
    char *name = strrchr(folder, '/');
    bool is_arranged = strcmp(name + 1, MAIN) == 0;
    if (is_arranged)
        *name = '\0';

    if (!has_file(folder, ".", W_OK) || !has_file(folder, "cgroup.procs", W_OK) ||
        !(is_arranged || is_delegated(folder) || is_only_ours(folder) ||
          is_delegated_by_user_manager(folder)))
        return error_set(WEIR_EACCES, "the cgroup %.500s is not delegated to the pool" ADVICE,
                         folder);
    return 0;
}

// ---- Arranging it -------------------------------------------------------------------------------

// Returns the descriptor that holds the lock, or -1.
static int lock(const char *folder, int flags)
{
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0 && flock(fd, LOCK_EX | flags) < 0)
        file_close(&fd);
    return fd;
}

static void remove_if_of_dead_pool(const char *folder)
{
    bool is_a_pools = text_starts_with(folder, ROOT "/") &&
                      text_starts_with(basename(folder), PREFIX) &&
                      strcmp(strrchr(folder, '.') ?: "", ".pool") == 0;
    int fd = is_a_pools ? lock(folder, LOCK_NB) : -1;
    if (fd >= 0)
        cgroup_remove(folder, SECOND_NS);
    file_close(&fd);
}

static void remove_those_of_dead_pools(const char *given)
{
    char folder[PATH_MAX];
    DIR *entries = opendir(given);
    for (const struct dirent *entry; entries && (entry = readdir(entries));)
        if (path_format(folder, "%s/%s", given, entry->d_name))
            remove_if_of_dead_pool(folder);
    if (entries)
        closedir(entries);
}

// The host's own root may have processes and limit others too. It alone has no type.
static void empty(const char *given)
{
    char leaf[PATH_MAX];
    if (!has_file(given, "cgroup.type", F_OK) || !path_format(leaf, "%s/" MAIN, given))
        return;

    mkdir(leaf, 0755);
    static char list[1 << 16];
    for (int round = 0; round < EMPTYING_ROUNDS_MAX; round++) {
        if (!read_file(given, "cgroup.procs", list, sizeof list) || !*list)
            return;
        for (char *line = list, *end; (end = strchr(line, '\n')); line = end + 1)
            cgroup_write(leaf, "cgroup.procs", "%ld", strtol(line, NULL, 10));
    }
}

static bool enable(const char *given, const char *own, const char *controller)
{
    return cgroup_write(given, "cgroup.subtree_control", "+%s", controller) &&
           cgroup_write(own, "cgroup.subtree_control", "+%s", controller);
}

// The lock's descriptor is left open for good.
static int make_own(const char *given, const char *pool_name, char own[PATH_MAX])
{
    uint32_t random = 0;
    getentropy(&random, sizeof random);
    if (!path_format(own, "%s/" PREFIX "%s-%08x.pool", given, pool_name, random) ||
        mkdir(own, 0755) < 0)
        return error_system("cannot make a cgroup in %.500s", given);

    int error = !has_file(own, "cgroup.kill", F_OK)
                    ? error_set(WEIR_EVERSION, "the kernel is older than Linux 5.14")
                : lock(own, LOCK_NB) < 0 ? error_system("cannot lock the cgroup %.500s", own)
                                         : 0;
    if (error)
        rmdir(own);
    return error;
}

// The given cgroup is locked meanwhile, or another pool might take ours for a dead one's.
static int arrange(const struct pool_setup *pool, struct confinement *confinement)
{
    char given[PATH_MAX];
    char own[PATH_MAX];
    int error = find_given(given);
    if (error)
        return error;

    int fd = lock(given, 0);
    remove_those_of_dead_pools(given);
    error = make_own(given, pool->folder.pool, own);
    if (!error) {
        char link[PATH_MAX];
        if (path_format(link, "%s/" FOLDER_CGROUP, pool->folder.path))
            (void)!symlink(own, link);
        empty(given);
        text_copy(confinement->cgroup, sizeof confinement->cgroup, own);
        confinement->has_cpu_controller = enable(given, own, "cpu");
        confinement->has_memory_controller = enable(given, own, "memory");
    }
    file_close(&fd);

    if (error || (confinement->has_cpu_controller && confinement->has_memory_controller))
        return error;
    return error_set(
        WEIR_ENOENT,
        "the cgroup %.500s lacks the %s; with systemd, its unit needs `Delegate=yes`, and "
        "user@.service `Delegate=cpu memory`",
        given,
        confinement->has_cpu_controller      ? "memory controller"
        : confinement->has_memory_controller ? "cpu controller"
                                             : "cpu and memory controllers");
}

void cgroups_remove_last(const struct folder *folder)
{
    char link[PATH_MAX];
    char last[PATH_MAX] = "";
    if (path_format(link, "%s/" FOLDER_CGROUP, folder->path) &&
        readlink(link, last, sizeof last - 1) > 0)
        remove_if_of_dead_pool(last);
}

void cgroups_create(struct pool_setup *pool, struct confinement *confinement)
{
    confinement->enforces_cpu = pool->settings.enforce & ENFORCE_CPU;
    confinement->enforces_memory = pool->settings.enforce & ENFORCE_MEMORY;
    int error = pool->settings.cgroups ? arrange(pool, confinement)
                                       : error_set(WEIR_ENOENT, "the setting cgroups is off");
    text_copy(pool->cgroup_remark, sizeof pool->cgroup_remark, error ? error_detail() : "");
}

void cgroups_warn(const struct pool_setup *pool, int fd)
{
    const struct confinement *confinement = &pool->segment.control->confinement;
    bool by_affinity = confinement->enforces_cpu && !confinement->has_cpu_controller;
    bool by_sampling = confinement->enforces_memory && !confinement->has_memory_controller;
    char remark[4 * MESSAGE_SIZE];
    if (by_affinity || by_sampling)
        dprintf(
            fd, "weir: warning: enforcing %s%s%s, since %s\n", by_affinity ? "cpu by affinity" : "",
            by_affinity && by_sampling ? " and " : "", by_sampling ? "memory by sampling" : "",
            text_escape(remark, sizeof remark, pool->cgroup_remark, strlen(pool->cgroup_remark)));
}
