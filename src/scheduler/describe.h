// Says what a task is, for people.
#pragma once

#include "shm/task.h"

// Each is "" if the task is garbled.
struct label {
    char class_name[CLASS_NAME_SIZE];
    char work[MESSAGE_SIZE]; // the function, or as much of the command as fits
};

void describe_task(weir_task id, struct label *label);
