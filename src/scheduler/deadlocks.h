// Looks among blocked tasks for waits that can never end.
#pragma once

// Fails one task of a deadlock.
void deadlocks_tick(void);
