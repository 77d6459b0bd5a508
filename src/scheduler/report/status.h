// What `weir status` shows.
#pragma once

#include <jansson.h>

json_t *report_status(void);
