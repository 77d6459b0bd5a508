// A pool's folder, which holds its socket and its logs for as long as it runs. The folder is
// private to the user, and a lock on it is what makes a keeper the only one of that name.
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/un.h>

#include <weir.h>

#include "base/limits.h"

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
struct sockaddr_un folder_socket(const struct folder *folder);

// Removes the files in the folder, and with `folder_remove` the folder too.
void folder_clear(const struct folder *folder);
void folder_remove(const struct folder *folder);

struct log_name {
    char text[48];
};

struct log_name folder_task_log(weir_task task, bool older);
