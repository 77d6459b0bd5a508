// The bundles that this pool holds for other nodes' groups, each as a group of its own.
#pragma once

#include <weir.h>

#include "gateway/letters.h"

// 0 if it has gone.
weir_group guest_bundles_find(const struct peer *peer, uint64_t number);

// Tells origins which have been prepared, refused or preempted, and lets the uncommitted expire.
void guest_bundles_tend(void);

letter_handler guest_bundles_on_prepare, guest_bundles_on_verdict;
void guest_bundles_lose(struct peer *peer);
