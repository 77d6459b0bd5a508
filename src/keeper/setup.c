#include "keeper/setup.h"

#include <fcntl.h>
#include <libgen.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/install.h"
#include "base/process.h"
#include "base/text.h"
#include "shm/client_slot.h"
#include "shm/runtime_env.h"
#include "shm/wire.h"

enum { LOCK_RETRY_MS = 10, LOCK_TRIES_MAX = 500 };

// Whether a pool there is taking work, rather than starting or ending.
static bool answers(const struct folder *folder)
{
    struct sockaddr_un address = folder_socket(folder->fd, FOLDER_SOCKET);
    struct link link = {.socket = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0)};
    struct fds self = {1, {process_open(getpid())}};
    setsockopt(link.socket, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = 2},
               sizeof(struct timeval));

    struct segment segment;
    int client = connect(link.socket, (void *)&address, sizeof address) < 0
                     ? WEIR_ENOPOOL
                     : link_greet(&link, &self, &segment);
    if (client >= 0) {
        client_slot_leave(&segment.shared->client_slots[client]);
        segment_unmap(&segment);
    }

    fds_close(&self);
    file_close(&link.socket);
    return client != WEIR_ENOPOOL && client != WEIR_ECLOSED;
}

// The kernel drops the lock when the keeper and the scheduler are both gone, so what a killed pool
// leaves behind is never in the way, and no pid is ever read from a file.
static int take_folder(struct folder *folder, const char *name)
{
    for (int tries = 0; tries < LOCK_TRIES_MAX; tries++) {
        int error = folder_open(folder, name, true);
        if (error && error != WEIR_ENOPOOL)
            return error;

        // A pool that was ending may have removed the folder after we opened it.
        struct stat opened;
        struct stat named;
        bool locked = !error && flock(folder->fd, LOCK_EX | LOCK_NB) == 0;
        if (locked && fstat(folder->fd, &opened) == 0 && stat(folder->path, &named) == 0 &&
            opened.st_ino == named.st_ino)
            return 0;

        bool running = !error && !locked && answers(folder);
        file_close(&folder->fd);
        if (running)
            break;
        poll(NULL, 0, LOCK_RETRY_MS);
    }

    return error_set(WEIR_EEXIST, "the pool \"%s\" is already running", folder->pool);
}

static int open_files(struct pool_setup *pool)
{
    const struct folder *folder = &pool->folder;
    fchmod(folder->fd, 0700);
    folder_clear(folder);

    pool->null = open("/dev/null", O_RDWR | O_CLOEXEC);
    pool->log = openat(folder->fd, FOLDER_LOG, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (pool->null < 0 || pool->log < 0)
        return error_system("cannot open the log in %s", folder->path);

    struct sockaddr_un address = folder_socket(folder->fd, FOLDER_SOCKET);
    pool->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (pool->listener < 0 || bind(pool->listener, (void *)&address, sizeof address) < 0 ||
        listen(pool->listener, CLIENTS_MAX) < 0)
        return error_system("cannot listen in %s", folder->path);
    return 0;
}

static int find_helpers(struct pool_setup *pool)
{
    char own_path[PATH_MAX];
    if (!realpath("/proc/self/exe", own_path))
        return error_system("cannot find /proc/self/exe");

    const char *folder = dirname(own_path);
    char *worker = pool->helper_paths[HELPER_WORKER];
    char *gateway = pool->helper_paths[HELPER_GATEWAY];
    snprintf(worker, PATH_MAX, "%s/weir-worker", folder);
    snprintf(gateway, PATH_MAX, "%s/weir-gateway", folder);

    if (access(worker, X_OK) < 0)
        return error_system("cannot run %s", worker);
    if (*pool->settings.membership.join && access(gateway, X_OK) < 0)
        return error_set(WEIR_ENOENT,
                         "this Weir was built without " GATEWAY_LIBRARIES ", which --join needs");
    return 0;
}

static int open_control(struct pool_setup *pool, const struct gpus *gpus)
{
    pool->segment_fd = segment_create(&pool->segment, pool->settings.shared_memory);
    if (pool->segment_fd < 0)
        return pool->segment_fd;

    struct control *control = segment_writable_control(&pool->segment);
    control->spin_ns = pool->settings.spin;
    control->log_size = pool->settings.log_size;
    control->io_uring = strcmp(getenv("WEIR_WAKEUPS") ?: "", "futex") != 0;
    text_copy(control->folder, sizeof control->folder, pool->folder.path);
    control->membership = pool->settings.membership;
    control->gpu_count = gpus->count;
    memcpy(control->gpu_names, gpus->names, sizeof control->gpu_names);
    return 0;
}

// Workers inherit these, and pass them on to their tasks. The pool may itself have been started
// from inside a task.
static void export_variables(const struct pool_setup *pool)
{
    char parent[PATH_MAX];
    text_copy(parent, sizeof parent, pool->folder.path);

    runtime_env_unset_pools_variables();
    setenv("WEIR_POOL", pool->folder.pool, true);
    setenv("WEIR_RUNTIME_DIR", dirname(parent), true);
    setenv("WEIR_NODE", pool->settings.membership.node, true);
    setenv(WORKER_VARIABLE, "1", true);
}

int setup_create(struct pool_setup *pool, const struct gpus *gpus, const char *pool_name)
{
    getrlimit(RLIMIT_NOFILE, &pool->file_limit);
    rlim_t raised = MIN(pool->file_limit.rlim_max, POOL_FDS_MAX);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){raised, pool->file_limit.rlim_max});

    int error = find_helpers(pool) ?: take_folder(&pool->folder, pool_name);
    if (error)
        return error;

    error = open_control(pool, gpus) ?: open_files(pool);
    if (error)
        folder_remove(&pool->folder);
    else
        export_variables(pool);
    return error;
}
