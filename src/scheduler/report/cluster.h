// The pool as a node.
#pragma once

#include <jansson.h>

json_t *report_cluster(void);

// This one. The gateway adds the others.
json_t *report_nodes(void);
