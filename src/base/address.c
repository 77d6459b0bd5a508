#include "base/address.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/hash.h"

// Containers may share a network namespace, and with it the abstract names, but not their pools.
static uint64_t hash_of_container(void)
{
    struct stat root = {0};
    struct stat host = {0};
    stat("/", &root);
    stat("/proc/self/ns/uts", &host);

    char text[64];
    int length = snprintf(text, sizeof text, "%ju %ju %ju", (uintmax_t)root.st_dev,
                          (uintmax_t)root.st_ino, (uintmax_t)host.st_ino);
    return hash_bytes(text, length);
}

// A file goes by its folder's descriptor, since its path may be longer than an address.
static struct sockaddr_un address_of(const struct folder *folder, int folder_fd, const char *name,
                                     enum address_kind kind)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const char *key = kind == ADDRESS_OF_PATH ? folder->path : folder->pool;
    if (kind == ADDRESS_FILE)
        snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", folder_fd, name);
    else
        snprintf(address.sun_path + 1, sizeof address.sun_path - 1,
                 "weir-%u-%" PRIx64 "-%" PRIx64 "-%s", geteuid(), hash_of_container(),
                 hash_bytes(key, strlen(key)), name);
    return address;
}

int address_check_peer(int socket, struct ucred *peer)
{
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, peer, &(socklen_t){sizeof *peer}) < 0)
        return error_system("cannot tell who is at the other end");
    if (peer->uid != geteuid())
        return error_set(WEIR_EACCES, "the pool belongs to user %u, not to user %u", geteuid(),
                         peer->uid);
    return 0;
}

static int dial(const struct folder *folder, const char *name, enum address_kind kind)
{
    int folder_fd = kind == ADDRESS_FILE ? folder_open(folder->path, false) : 0;
    if (folder_fd < 0)
        return folder_fd;

    struct sockaddr_un address = address_of(folder, folder_fd, name, kind);
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    int error = 0;
    if (fd < 0 || TEMP_FAILURE_RETRY(connect(fd, (void *)&address, sizeof address)) < 0)
        error = errno == ENOENT || errno == ECONNREFUSED
                    ? WEIR_ENOPOOL
                    : error_system("cannot connect to the pool \"%s\"", folder->pool);

    if (kind == ADDRESS_FILE)
        close(folder_fd);
    else
        error = error ?: address_check_peer(fd, &(struct ucred){0});
    if (error)
        file_close(&fd);
    return error ?: fd;
}

int address_dial(const struct folder *folder, const char *name)
{
    for (enum address_kind kind = 0; kind < ADDRESS_KINDS; kind++) {
        int result = address_applies(folder, kind) ? dial(folder, name, kind) : WEIR_ENOPOOL;
        bool is_strangers = kind != ADDRESS_FILE && result == WEIR_EACCES;
        if (result != WEIR_ENOPOOL && !is_strangers)
            return result;
    }
    return WEIR_ENOPOOL;
}

static int error_taken(const struct folder *folder, const char *name, enum address_kind kind)
{
    int fd = dial(folder, name, kind);
    if (fd == WEIR_EACCES)
        return error_set(WEIR_EACCES, "another user has taken an address of the pool \"%s\"",
                         folder->pool);

    file_close(&fd);
    return error_set(WEIR_EEXIST, "the pool \"%s\" is already running", folder->pool);
}

int address_listen(const struct folder *folder, const char *name, enum address_kind kind)
{
    int folder_fd = kind == ADDRESS_FILE ? folder_open(folder->path, false) : -1;
    if (kind == ADDRESS_FILE && folder_fd < 0)
        return folder_fd;
    if (kind == ADDRESS_FILE)
        unlinkat(folder_fd, name, 0);

    struct sockaddr_un address = address_of(folder, folder_fd, name, kind);
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || bind(fd, (void *)&address, sizeof address) < 0 || listen(fd, CLIENTS_MAX) < 0)
        file_close(&fd);
    file_close(&folder_fd);

    if (fd >= 0)
        return fd;
    return errno == EADDRINUSE ? error_taken(folder, name, kind)
                               : error_system("cannot listen in %s", folder->path);
}
