// Whether this host has what a runtime environment names. Weir sends no files, so the library, the
// directory and the command must be there already. Finding out may be slow, so it is a job.
#pragma once

#include <sodium.h>

#include "gateway/core/buffer.h"
#include "gateway/core/loop.h"
#include "shm/runtime_env.h"

struct digest {
    struct fingerprint fingerprint;
    unsigned char bytes[crypto_generichash_BYTES];
};

struct host_check {
    struct job job;
    void (*done)(void *owner, const struct host_check *check);
    void *owner;
    struct bytes encoded;

    // What it has found. It stops at the first fault.
    enum { HOST_HAS_ALL, HOST_LACKS_LIBRARY, HOST_LACKS_PLACE } verdict;
    char reason[MESSAGE_SIZE];
    int command_errno; // what running the command would give, if that is the fault
    struct runtime_env runtime_env;
    struct digest digest;
};

// The check is freed when `done` returns. That is never called from within this.
struct host_check *host_check_start(struct bytes runtime_env, void *owner,
                                    void (*done)(void *owner, const struct host_check *check));

// `done` will not be called.
void host_check_abandon(struct host_check *check);
