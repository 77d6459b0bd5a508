// Looks at every task in the pool, oldest first, for those that a death has left in nobody's hands.
#pragma once

// For a new scheduler, whose lanes are empty.
void rescan_after_scheduler(void);

void rescan_after_gateway(const char *cause);

// Queues the journal's waiting tasks anew, in their order, but for those that are to be held.
void rescan_journal(void);
