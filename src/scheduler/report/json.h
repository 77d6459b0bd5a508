// Weir's values as JSON. docs/commands.md lists the reports' fields, which only ever grow in
// number.
#pragma once

#include <weir.h>

#include "base/json.h"

// The pool's totals, and what is free of them.
json_t *json_resources(void);
