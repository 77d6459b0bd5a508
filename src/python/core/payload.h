// Python's objects and buffers, as the bytes of an input or an output.
#pragma once

#include "python/core/core.h"

// The last byte of a payload that module marshal has written.
enum { PAYLOAD_PLAIN = 'm' };

bool payload_start(void);

// Returns the bytes of a plain value, without that last byte. It is None if the value is not small,
// or is not made wholly of the built-in types that marshal and pickle treat alike.
PyObject *payload_dump_plain(PyObject *value);
PyObject *payload_dump_call(PyObject *positional, PyObject *keywords);

// For any object; the second for one that passes the first.
bool payload_is_plain(PyObject *payload);
PyObject *payload_load_plain(PyObject *payload);

// Returns the size of a list of buffers; or -1. Unless `to` is NULL it copies them there, and they
// must still fit in `room`, though another thread may have resized one.
Py_ssize_t payload_join(PyObject *pieces, char *to, Py_ssize_t room);
