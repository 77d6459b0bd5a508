// Writes what has changed in the pool to the journal, in one transaction.
#pragma once

#include "journal/writer/changes.h"

// Whether there is anything to write.
bool save_is_due(const struct changes *changes);

// Writes them, and notes in each that it is saved. With `closes` it saves the pool's end too.
// `open_error` is from opening the journal, whose detail must still be there.
//
// If the write fails, the new tasks are refused, and the rest tried again without them. An error
// means that those have failed too. They are marked again, for another round.
int save_changes(struct changes *changes, int open_error, bool closes);

// Nothing is known of what the journal has, as after a failure.
void save_forget(void);
