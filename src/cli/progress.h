// A line of progress on stderr, if that is a terminal. It never mixes with the tasks' output.
#pragma once

#include <stddef.h>
#include <stdint.h>

// `total` is 0 if it is not known. It is drawn a few times a second at most.
void progress_show(uint64_t done, uint64_t failed, uint64_t total);

// Writes all of a task's output, or exits.
void progress_write(int fd, const char *data, size_t size);

// Before a message is written to stderr, and at the end.
void progress_clear(void);
