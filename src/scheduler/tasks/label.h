// Says what a task is, for people.
#pragma once

#include "shm/envelope.h"

// Each is "" if the task is garbled.
struct label {
    char class_name[CLASS_NAME_SIZE];
    char name[TASK_NAME_SIZE];
    char work[MESSAGE_SIZE]; // the function, or as much of the command as fits
};

// From its queue; the first for a task that has yet to be made.
void label_compose(const struct queue_entry *queue, const struct contents *contents,
                   struct label *label);
void label_describe(weir_task id, struct label *label);

// A detached task outlasts its queue, so it keeps its class and its work after its input. The
// first returns their size, and with `bytes` NULL only measures.
size_t label_store(unsigned char *bytes, const struct label *label);
void label_load(weir_task id, struct label *label);
