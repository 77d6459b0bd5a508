// Ends tasks when the host, the cgroup or the pool's own limit is about to run out of memory, so
// that the kernel does not have to choose.
#pragma once

void pressure_tick(void);
