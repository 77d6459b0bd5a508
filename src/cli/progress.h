// A line of progress on stderr, if that is a terminal.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// `total` is 0 if it is not known. It is drawn a few times a second at most.
void progress_show(uint64_t done, uint64_t failed, uint64_t total);

// Before anything else is written to `fd`.
void progress_make_way(int fd, bool ends_line);
