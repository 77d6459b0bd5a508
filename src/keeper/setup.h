// Founding a pool: taking its name, and making all that must outlive any one scheduler.
#pragma once

#include "keeper/gpus.h"
#include "scheduler/sys/ambient.h"

// `estate` comes with its settings, its host and `is_private`. On success the socket is listening.
int setup_create(struct pool_setup *pool, const struct gpus *gpus, const char *pool_name);
