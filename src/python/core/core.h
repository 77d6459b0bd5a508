// weir._core: as much of the C API as the package needs, and the loops that run for each task.
// weir/_core.pyi says what each function takes, and weir/_wire.py what a task's bytes are.
#pragma once

#include <pyconfig.h>

// The free-threaded build has no stable ABI.
#ifndef Py_GIL_DISABLED
#define Py_LIMITED_API 0x030b0000
#endif
#include <Python.h>

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <weir.h>

#include "base/limits.h"

// Less than this is copied freely, with the GIL held.
#define LARGE_SIZE ((Py_ssize_t)(64 * KIB))

// clang-format off
#define FUNCTION_MAP(X) \
    X(connect) X(launch) X(disconnect) X(report) X(open_queue) X(cancel) X(inspect) \
    X(create_group) X(wait_for_group) X(remove_group) \
    X(encode_plain) X(submit) X(submit_plain) X(submit_items) X(put) \
    X(collect) X(wait) X(take_items) X(result) X(release) \
    X(serve) X(dependency) X(dependency_count) \
    X(unchanged) X(same_bytes) X(watch_interrupts) X(was_interrupted) X(create_file) X(punch)
// clang-format on

#define FUNCTION(name)                                              \
    PyObject *core_##name(PyObject *module __attribute__((unused)), \
                          PyObject *arguments __attribute__((unused)))
#define FUNCTION_DECLARATION(name) FUNCTION(name);
FUNCTION_MAP(FUNCTION_DECLARATION)

// A task's tag. Any higher one is that of a map.
enum { TAG_FUTURE, TAG_SHORTCUT };

// For a call that may wait.
#define WITHOUT_GIL(call)                            \
    ({                                               \
        PyThreadState *thread = PyEval_SaveThread(); \
        int outcome = (call);                        \
        PyEval_RestoreThread(thread);                \
        outcome;                                     \
    })
