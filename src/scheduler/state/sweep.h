// Channels, and the classes, runtime environments, actors and resources that those refer to, are
// made as queues need them and swept away once nothing refers to them. So a scheduler that dies
// halfway through opening a queue leaves nothing that its successor must undo.
#pragma once

// At each tick, and when a table is full.
void sweep_unused(void);
