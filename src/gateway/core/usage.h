// What a task has used, to and from another node.
#pragma once

#include "base/attempt.h"
#include "cluster.pb-c.h"

// It is valid until the next call.
Usage *usage_write(const weir_info *info);

// `told` may be NULL.
void usage_read(const Usage *told, struct attempt *attempt);
