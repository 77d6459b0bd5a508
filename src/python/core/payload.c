#include "python/core/payload.h"

#include <sys/mman.h>

#ifndef Py_GIL_DISABLED
#undef Py_BEGIN_CRITICAL_SECTION
#undef Py_END_CRITICAL_SECTION
#define Py_BEGIN_CRITICAL_SECTION(object) {
#define Py_END_CRITICAL_SECTION() }
#endif

enum { DEPTH_MAX = 16 };

static PyObject *dumps;
static PyObject *loads;
static PyObject *version_without_table;

bool payload_start(void)
{
    PyObject *marshal = PyImport_ImportModule("marshal");
    dumps = marshal ? PyObject_GetAttrString(marshal, "dumps") : NULL;
    loads = dumps ? PyObject_GetAttrString(marshal, "loads") : NULL;
    Py_XDECREF(marshal);
    return loads && (version_without_table = PyLong_FromLong(2));
}

// ---- Plain values -------------------------------------------------------------------------------

// Each object costs one, and a string its length too. So a cycle or a large value ends the walk.
struct walk {
    Py_ssize_t budget;
    int mutable_count; // of the lists and dicts; an empty one is still an object of its own
};

// NOLINTBEGIN(misc-no-recursion): DEPTH_MAX bounds it
static bool is_plain(PyObject *value, int depth, struct walk *walk);

// Without the GIL, another thread may take it out of its container meanwhile.
static bool is_plain_item(PyObject *item, int depth, struct walk *walk)
{
    Py_INCREF(item);
    bool plain = is_plain(item, depth + 1, walk);
    Py_DECREF(item);
    return plain;
}

static bool has_plain_items(PyObject *container, int depth, struct walk *walk)
{
    PyObject *key, *item;
    bool plain = depth < DEPTH_MAX;
    if (PyTuple_CheckExact(container)) {
        for (Py_ssize_t i = 0, count = PyTuple_Size(container); plain && i < count; i++)
            plain = is_plain(PyTuple_GetItem(container, i), depth + 1, walk);
    } else if (PyList_CheckExact(container)) {
        for (Py_ssize_t i = 0; plain && i < PyList_Size(container); i++)
            plain = is_plain_item(PyList_GetItem(container, i), depth, walk);
    } else {
        for (Py_ssize_t place = 0; plain && PyDict_Next(container, &place, &key, &item);) {
            Py_INCREF(item);
            plain = is_plain_item(key, depth, walk) && is_plain(item, depth + 1, walk);
            Py_DECREF(item);
        }
    }
    return plain;
}

static bool is_plain(PyObject *value, int depth, struct walk *walk)
{
    const PyTypeObject *type = Py_TYPE(value);
    walk->budget -= type == &PyBytes_Type     ? PyBytes_Size(value)
                    : type == &PyUnicode_Type ? PyUnicode_GetLength(value)
                                              : 0;
    if (--walk->budget < 0)
        return false;
    if (type != &PyTuple_Type && type != &PyList_Type && type != &PyDict_Type)
        return type == &PyLong_Type || type == &PyFloat_Type || type == &PyUnicode_Type ||
               type == &PyBytes_Type || type == &PyBool_Type || value == Py_None;

    bool plain;
    walk->mutable_count += type != &PyTuple_Type;
    Py_BEGIN_CRITICAL_SECTION(value);
    plain = has_plain_items(value, depth, walk);
    Py_END_CRITICAL_SECTION();
    return plain;
}
// NOLINTEND(misc-no-recursion)

// Marshal's table of the objects that it has seen costs more than all the rest of a small value. It
// matters only if one list or dict may be there twice.
PyObject *payload_dump_plain(PyObject *value)
{
    struct walk walk = {.budget = LARGE_SIZE};
    if (!is_plain(value, 0, &walk))
        return Py_NewRef(Py_None);
    return PyObject_CallFunctionObjArgs(
        dumps, value, walk.mutable_count > 1 ? NULL : version_without_table, NULL);
}

PyObject *payload_dump_call(PyObject *positional, PyObject *keywords)
{
    PyObject *call = PyTuple_Pack(2, positional, PyDict_Size(keywords) > 0 ? keywords : Py_None);
    PyObject *plain = call ? payload_dump_plain(call) : NULL;
    Py_XDECREF(call);
    return plain;
}

bool payload_is_plain(PyObject *payload)
{
    Py_ssize_t size = PyBytes_CheckExact(payload) ? PyBytes_Size(payload) : 0;
    return size > 0 && PyBytes_AsString(payload)[size - 1] == PAYLOAD_PLAIN;
}

PyObject *payload_load_plain(PyObject *payload)
{
    return PyObject_CallFunctionObjArgs(loads, payload, NULL);
}

FUNCTION(encode_plain)
{
    PyObject *value;
    return PyArg_UnpackTuple(arguments, "encode_plain", 1, 1, &value) ? payload_dump_plain(value)
                                                                      : NULL;
}

// ---- Buffers ------------------------------------------------------------------------------------

static int copy_large(char *to, const Py_buffer *piece)
{
    // One call for all its pages costs far less than a fault for each. It may be refused.
#ifdef MADV_POPULATE_WRITE
    size_t skew = (uintptr_t)to % getpagesize();
    if (piece->len >= (Py_ssize_t)MIB)
        madvise(to - skew, piece->len + skew, MADV_POPULATE_WRITE);
#endif
    memcpy(to, piece->buf, piece->len);
    return 0;
}

Py_ssize_t payload_join(PyObject *pieces, char *to, Py_ssize_t room)
{
    Py_ssize_t size = 0;
    for (Py_ssize_t i = 0; i < PyList_Size(pieces) && !PyErr_Occurred(); i++) {
        Py_buffer piece;
        if (PyObject_GetBuffer(PyList_GetItem(pieces, i), &piece, PyBUF_ANY_CONTIGUOUS) < 0)
            return -1;

        if (to && piece.len > room - size)
            PyErr_SetString(PyExc_BufferError, "a buffer grew while it was being sent");
        else if (to && piece.len >= LARGE_SIZE)
            WITHOUT_GIL(copy_large(to + size, &piece));
        else if (to)
            memcpy(to + size, piece.buf, piece.len);
        size += piece.len;
        PyBuffer_Release(&piece);
    }
    return PyErr_Occurred() ? -1 : size;
}

FUNCTION(same_bytes)
{
    Py_buffer one, other;
    if (!PyArg_ParseTuple(arguments, "y*y*", &one, &other))
        return NULL;

    bool is_same = one.len == other.len && memcmp(one.buf, other.buf, one.len) == 0;
    PyBuffer_Release(&one);
    PyBuffer_Release(&other);
    return PyBool_FromLong(is_same);
}
