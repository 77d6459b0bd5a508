// What `weir tasks` lists.
#pragma once

#include <jansson.h>

json_t *report_tasks(void);
