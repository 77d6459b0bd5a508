// A pool's folder, which holds its socket and its logs for as long as it runs. The folder is
// private to the user, and a lock on it is what makes a keeper the only one of that name.
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/un.h>

#include <weir.h>

#include "base/limits.h"

#define FOLDER_SOCKET "socket"
#define FOLDER_GATEWAY_SOCKET "gateway"
#define FOLDER_LOG "log"
#define FOLDER_OLDER_SUFFIX ".older" // a full log moves aside to this name

struct folder {
    char pool[POOL_NAME_SIZE];
    char path[PATH_MAX];
    int fd;
};

// Opens the folder of the pool `name`; NULL means $WEIR_POOL, else "default".
int folder_open(struct folder *folder, const char *name, bool create);

// Goes through the descriptor, since the path may be longer than a socket's address.
struct sockaddr_un folder_socket(int folder, const char *name);

// Removes the files in the folder, and with `folder_remove` the folder too.
void folder_clear(const struct folder *folder);
void folder_remove(const struct folder *folder);

struct log_name {
    char text[48];
};

struct log_name folder_task_log(weir_task task, bool older);

// Appends to the log of a detached task, which keeps the newest `size_max` bytes or more.
struct task_log {
    int folder; // not owned
    weir_task task;
    uint64_t size_max;
    uint64_t size;
    int fd; // -1 until the first write
};

// A full disk loses output, and stops nothing.
void folder_append(struct task_log *log, const void *data, size_t size);
