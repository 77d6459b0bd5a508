// What `weir metrics` needs beyond the status: each class's times, and the scheduler's heap.
#pragma once

#include <jansson.h>

json_t *report_metrics(void);
