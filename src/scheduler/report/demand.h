// What waits, and for how much: the report from which somebody could decide to add resources.
#pragma once

#include <jansson.h>

json_t *report_demand(void);
