// Whether this host has what a runtime environment names. Weir sends no files, so the library, the
// directory and the command must be there already.
#pragma once

#include <sodium.h>

#include "shm/runtime_env.h"

struct digest {
    struct fingerprint fingerprint;
    unsigned char bytes[crypto_generichash_BYTES];
};

// A file that has not changed since a recent call is not read again.
int host_digest_library(const char *path, struct digest *digest);

// Checks the directory and the command. If the command is at fault, `code` gets the errno that
// running it would give.
int host_check_place(const struct runtime_env *runtime_env, int *code);
