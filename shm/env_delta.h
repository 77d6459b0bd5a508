// The difference between two runtime environments, as their bytes. With one, a detached command can
// share the queue of another that has nearly the same. It crosses hosts in the task's preamble.
//
//     for each piece: an offset, a size to copy from there, and a size to add; the bytes to add
#pragma once

#include <stddef.h>

#include "shm/runtime_env.h"

// Returns the delta, to be freed; or NULL.
unsigned char *env_delta_make(const struct runtime_env *base, const struct runtime_env *wanted,
                              size_t *size);

// The delta may be garbage, and may have zeroes after it.
int env_delta_apply(const struct runtime_env *base, const unsigned char *delta, size_t size,
                    struct runtime_env *result);
