// A pool's runtime folder, which holds its sockets and its log for as long as it runs. The folder
// is private to the user. Others may remove it at any time, as logind does at the last logout.
#pragma once

#include <limits.h>
#include <stdbool.h>

#include <weir.h>

#include "base/limits.h"

#define FOLDER_SOCKET "socket"
#define FOLDER_GATEWAY_SOCKET "gateway"
#define FOLDER_LOG "log"
#define FOLDER_CGROUP "cgroup"       // a link to the pool's
#define FOLDER_OLDER_SUFFIX ".older" // a full log moves aside to this name

struct folder {
    char pool[POOL_NAME_SIZE];
    char path[PATH_MAX];

    // Whether WEIR_RUNTIME_DIR chose it. If not, where it lies is no part of the pool's identity,
    // since a login and a cron job disagree on that.
    bool is_chosen;
};

// For the pool `name`; NULL means $WEIR_POOL, else "default".
int folder_locate(struct folder *folder, const char *name);

// Returns a descriptor or an error, which is WEIR_ENOPOOL if there is no such folder.
int folder_open(const char *path, bool create);

// Removes the files in the folder, and with `folder_remove` the folder too.
void folder_clear(const char *path);
void folder_remove(const char *path);
