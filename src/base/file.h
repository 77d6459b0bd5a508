// Whole reads and writes. Each returns false or -1 with errno set if it fails.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Reads the start of a small file, such as those in /proc, as a string.
bool file_read_text(const char *path, char *buffer, size_t size);

// Reads the number that follows `label` in such a file.
bool file_read_number(const char *path, const char *label, uint64_t *number);

bool file_write(int fd, const void *data, size_t size);

// Returns an unnamed file that holds `data` and that nobody can change.
int file_seal(const char *name, const void *data, size_t size);

// The same in two steps.
int file_create_unnamed(const char *name);
bool file_fill_and_seal(int fd, const void *data, size_t size);

// Returns the whole of a sealed file with a NUL after it, to be freed; or NULL.
char *file_load(int fd, size_t size_max, size_t *size);

// Closes `*fd` unless it is negative. It is set to -1 first, so that a record of it in shared
// memory never names a descriptor that is closed.
void file_close(int *fd);

bool file_is_same(int fd, int other_fd);
