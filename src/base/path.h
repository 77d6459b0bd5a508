// Paths of files. Each function returns false, with errno set, if it fails.
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "base/macros.h"

bool path_format(char path[PATH_MAX], const char *format, ...) PRINTF_LIKE(2);

// As realpath(), but the end of the path need not exist. So a folder has the same name before it is
// made and after it has been removed.
bool path_resolve(const char *path, char resolved[PATH_MAX]);

// As `mkdir -p`, for the user alone.
bool path_make_folders(const char *path);
