// The task of the journal's chaos run, as a function and as a command.
#pragma once

#include <weir.h>

weir_setup task_set_up;
weir_function task_run_function;

// Returns the exit status. `argument` is the task's tag.
int task_run_command(const char *argument);
