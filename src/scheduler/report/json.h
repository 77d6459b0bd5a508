// Weir's values as JSON. docs/commands.md lists the reports' fields, which only ever grow in
// number.
#pragma once

#include <weir.h>

#include "base/json.h"

// What is not UTF-8 is escaped.
json_t *json_text(const char *text);

// null for 0.
json_t *json_id(weir_task id);

// The pool's totals, and what is free of them.
json_t *json_resources(void);
