// From the options of a queue to the request that opens it.
#pragma once

#include "client/handle.h"

int queue_ask_to_open(weir_pool *pool, const weir_queue_options *options, uint64_t *id);
