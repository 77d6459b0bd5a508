#include "python/core/attributes.h"

struct attributes attributes;

bool attributes_start(void)
{
    attributes = (struct attributes){
        PyUnicode_InternFromString("_task"),       PyUnicode_InternFromString("_call"),
        PyUnicode_InternFromString("_result"),     PyUnicode_InternFromString("_state"),
        PyUnicode_InternFromString("_is_watched"), PyUnicode_InternFromString("FINISHED"),
    };
    return !PyErr_Occurred();
}

static bool still_holds(PyObject *entry)
{
    PyObject *holder = PyTuple_GetItem(entry, 0);
    PyObject *name = PyTuple_GetItem(entry, 1);
    if (PyTuple_Size(entry) == 2)
        return PyDict_Contains(holder, name) == 0;

    PyObject *value =
        PyDict_Check(holder) ? PyObject_GetItem(holder, name) : PyObject_GetAttr(holder, name);
    bool is_same = value == PyTuple_GetItem(entry, 2);
    Py_XDECREF(value);
    return is_same;
}

bool attributes_are_unchanged(PyObject *entries)
{
    bool is_same = true;
    for (Py_ssize_t i = 0, count = PyList_Size(entries); is_same && i < count; i++)
        is_same = still_holds(PyList_GetItem(entries, i));
    if (!is_same)
        PyErr_Clear();
    return is_same;
}

FUNCTION(unchanged)
{
    PyObject *entries;
    if (!PyArg_ParseTuple(arguments, "O!", &PyList_Type, &entries))
        return NULL;
    return PyBool_FromLong(attributes_are_unchanged(entries));
}
