// Accepts clients, or tells them why not.
#pragma once

// Listens again to those that an earlier scheduler accepted.
void connections_start(void);

// Begins to accept new ones, once the journal's tasks are all back. Safe to repeat.
void connections_listen(void);
