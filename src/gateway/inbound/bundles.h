// The bundles that this pool holds for other nodes' groups, each as a group of its own.
#pragma once

#include <weir.h>

#include "gateway/dispatch/messages.h"

// 0 if it has gone.
weir_group inbound_bundles_find(const struct peer *peer, uint64_t number);

// Tells origins which have been prepared, refused or preempted, and lets the uncommitted expire.
void inbound_bundles_step(void);

message_handler inbound_bundles_on_prepare, inbound_bundles_on_verdict;
void inbound_bundles_lose(struct peer *peer);
