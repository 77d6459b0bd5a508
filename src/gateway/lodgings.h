// The bundles that this pool holds for other nodes' groups, each as a group of its own.
#pragma once

#include <weir.h>

#include "gateway/letters.h"

// 0 if it has gone.
weir_group lodgings_find(const struct peer *peer, uint64_t number);

// Tells origins which have been prepared, refused or preempted, and lets the uncommitted expire.
void lodgings_tend(void);

letter_handler lodgings_on_prepare, lodgings_on_verdict;
void lodgings_lose(struct peer *peer);
