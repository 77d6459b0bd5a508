// Under `enforce=memory`, ends each task that has more memory than it asked for.
#pragma once

void overuse_tick(void);
