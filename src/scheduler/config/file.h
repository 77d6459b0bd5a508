// The configuration file: INI, with the keys of settings.h.
#pragma once

#include "scheduler/config/settings.h"

// An error names the line.
int config_read(struct settings *settings, FILE *file, const char *path);
