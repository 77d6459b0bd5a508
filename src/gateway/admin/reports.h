// The cluster's reports, from those of its pools.
#pragma once

#include <jansson.h>

// Adds the peers to the scheduler's list of this one node, which it takes over.
json_t *reports_add_nodes(json_t *nodes);

// `demands` has each node's own report under its name, or null. The result is the same whichever
// node makes it.
json_t *reports_merge_demand(json_t *demands);
