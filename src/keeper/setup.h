// Founding a pool: taking its name, and making all that must outlive any one scheduler.
#pragma once

#include "keeper/inherit.h"

// `pool` comes with the settings that were given, and `is_private`. On success it is listening.
int setup_create(struct pool_setup *pool, const char *pool_name, struct inheritance *inheritance);
