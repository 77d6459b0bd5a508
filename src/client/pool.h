// What the library and the gateway ask of a pool, besides the public calls.
#pragma once

#include "client/handle.h"

// Asks for something whose answer is a file. With `of_cluster` the gateway answers, if there is
// one.
int pool_ask_for_file(weir_pool *pool, struct request *request, bool of_cluster, char **text);

// Returns once the journal has what the request has changed.
int pool_ask_and_save(weir_pool *pool, struct request *request);
