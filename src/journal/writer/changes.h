// The tasks that one round of the writer is to save.
#pragma once

#include "shm/task.h"

struct change {
    weir_task id;
    weir_task number;
    union task_state state; // as it is being saved
    bool is_new;            // the journal does not have it yet
};

struct changes {
    struct change *at; // by number. Those of one request are all here, or none is.
    size_t count;
};

#define FOR_EACH_CHANGE(name, changes) \
    for (struct change *name = (changes)->at; (name) < (changes)->at + (changes)->count; (name)++)

// Marks every task that the last writer may have taken and not saved.
void changes_resume(void);

// Takes the tasks that are marked. They are valid until the next call.
struct changes *changes_take(void);
