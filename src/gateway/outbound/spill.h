// Taking an outbound channel's waiting tasks from its lanes: as many as would wait here for longer
// than a trip, and as there is room for.
#pragma once

#include "gateway/outbound/channels.h"

// Fills in each outbound channel's pace. The table is by channel.
void spill_measure_paces(struct outbound_channel *const *outbound_channels);

// Returns whether it has tasks waiting behind those that are away. Work that is `outranked` by such
// tasks must not stand in line on another node, where it would start between two of them.
bool spill_step(struct outbound_channel *outbound_channel, bool reviews, bool outranked);
