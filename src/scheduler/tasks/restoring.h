// Tasks that come from the journal, in a sealed file of the form of shm/stored_task.h. One that is
// in memory already is passed over, so each of these is safe to repeat.
#pragma once

#include "shm/wire.h"

// Waiting tasks, for a queue that the request describes as it would to open one. They are not
// reviewed until all are back.
int restoring_add_waiting(const struct request *request, int runtime_env_fd, int tasks_fd);

int restoring_add_finished(int tasks_fd);
