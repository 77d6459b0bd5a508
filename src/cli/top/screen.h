// Draws one look at a pool. Each list gets a share of the rows, and says how much it leaves out.
#pragma once

#include "base/json.h"

void screen_open(void);
void screen_draw(const json_t *status, const json_t *nodes);
