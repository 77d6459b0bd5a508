// Writes what has changed in the pool to the journal, in one transaction.
#pragma once

#include <stdbool.h>

// Marks every task that the last writer may have taken and not saved.
void save_resume(void);

// Nothing is known of what the journal has, as after a failure.
void save_forget(void);

// Takes the tasks that are marked. Returns whether there is anything to write.
bool save_take_changes(void);

// Writes them, and notes in each that it is saved. With `closes` it saves the pool's end too.
// `open_error` is from opening the journal, whose detail must still be there.
//
// If the write fails, the new tasks are refused, and the rest tried again without them. An error
// means that those have failed too. They are marked again, for another round.
int save_changes(int open_error, bool closes);
