#pragma once

#include "base/fault.h"
#include "tests/support/support.h"

// For the pools that are started after this. It is not armed.
static inline struct fault_trap *trap_open(const char *process_name, int signal)
{
    setenv("WEIR_FAULT_FILE", "trap", true);
    struct fault_trap *trap = map_named_file("WEIR_FAULT_FILE", sizeof *trap);
    *trap = (struct fault_trap){.armed = FAULT_COUNT, .signal = signal};
    memccpy(trap->process_name, process_name, '\0', sizeof trap->process_name);

    char path[PATH_MAX];
    setenv("WEIR_FAULT_FILE", realpath("trap", path), true);
    return trap;
}
