// Option structs grow at the end, and their first field says how much of them the caller knows.
#pragma once

#include <stddef.h>

// Checks the `size` field of one of the structs that can grow.
int options_check_size(size_t size, const char *type_name);

// Copies `given`, which may be NULL, into `options`, and zeroes what the caller does not know.
int options_read(void *options, size_t size, const void *given, const char *type_name);

// Copies a name into a request. `what` is for the error.
int options_copy_name(char *field, size_t size, const char *name, const char *what);

// For a field that only a later version has.
int options_error_unknown(const char *type_name);
