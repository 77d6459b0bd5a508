// A scenario's results as a table.
#pragma once

#include <jansson.h>

void scenario_print(const json_t *scenario);
