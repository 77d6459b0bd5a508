// The scheduler: one thread that grants and takes back leases, sizes the pool of workers, and
// clears up after deaths. It may itself die at any instruction. Its successor starts the way that
// it did, by reading the control region, so there is one way to start and it is always in use.
#pragma once

#include <sys/resource.h>

#include "scheduler/host.h"
#include "scheduler/settings.h"
#include "shm/segment.h"

enum helper { HELPER_WORKER, HELPER_GATEWAY, HELPERS };

// What the keeper gives each scheduler. None of it changes.
struct pool_setup {
    struct settings settings;
    struct host host;
    struct folder folder;
    struct segment segment;
    int segment_fd;
    int listener;
    int log;
    int null; // /dev/null
    pid_t keeper_pid;
    int keeper_pidfd;
    bool is_private;
    char helper_paths[HELPERS][PATH_MAX];
    struct rlimit file_limit; // as it was before the keeper raised it
};

// Returns the exit status. The pool has ended if its phase says so.
int scheduler_run(const struct pool_setup *given);

// Visits the descriptors that the control region names, and -1. Any other that a scheduler opened
// is litter once it is dead.
void scheduler_list_fds(const struct control *in, void (*visit)(int fd));
