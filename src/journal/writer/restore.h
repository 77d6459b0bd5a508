// Reads tasks from the journal, and hands them to the scheduler.
#pragma once

#include <weir.h>

// Every task that is unfinished, and those that they depend on. The attempt of one that was running
// is over, as if its worker had died. Safe to repeat.
int restore_unfinished(void);

// One that has finished. It does nothing if there is no such task.
int restore_finished(weir_task number);
