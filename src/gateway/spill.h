// Taking an outlet's waiting tasks from its lanes: as many as would wait here for longer than a
// trip, and as there is room for.
#pragma once

#include "gateway/outlets.h"

// Fills in each outlet's pace. The table is by channel.
void spill_measure_paces(struct outlet *const *outlets);

// Returns whether it has tasks waiting behind those that are away. Work that is `outranked` by such
// tasks must not stand in line on another node, where it would start between two of them.
bool spill_tend(struct outlet *outlet, bool reviews, bool outranked);
