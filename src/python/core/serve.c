// A worker's loop. A task with plain arguments, and the same header as the last, is run from here.
// Any other goes to the handler, weir._worker.Worker, and so does a result that is not plain.
#include "python/core/errors.h"
#include "python/core/payload.h"
#include "python/core/views.h"

enum { ROOM_PAUSE_US = 2000, ROOM_PAUSES_MAX = 5000, CODE_BROKEN = -1 };

static PyThreadState *worker_thread;
static PyObject *handler;
static weir_call *present;

static PyObject *last_header; // bytes, with their length in front; or NULL
static PyObject *last_function;

// ---- Output -------------------------------------------------------------------------------------

// Workers can outrun whoever collects their results, so they wait for that. But what fills the pool
// may be the inputs of later tasks, and then no room will come.
static int await_output(weir_call *call, size_t size)
{
    for (int pauses = 0; pauses < ROOM_PAUSES_MAX && !weir_output(call, size) && errno == EAGAIN;
         pauses++)
        usleep(ROOM_PAUSE_US);
    return 0;
}

// With no room, Weir's own message says so.
static char *take_output(weir_call *call, size_t size)
{
    char *output = weir_output(call, size);
    if (!output)
        WITHOUT_GIL(await_output(call, size));
    return output ?: weir_output(call, size);
}

// The answer is the code and a list of buffers. It may go on with a header and its function.
static int write_answer(weir_call *call, PyObject *answer)
{
    int code;
    PyObject *pieces, *header = NULL, *function = NULL;
    bool is_read = answer && PyArg_ParseTuple(answer, "iO!|SO", &code, &PyList_Type, &pieces,
                                              &header, &function);
    Py_ssize_t size = is_read ? payload_join(pieces, NULL, 0) : -1;
    char *output = size < 0 ? NULL : take_output(call, size);
    if (output && payload_join(pieces, output, size) < 0) {
        weir_output(call, 0);
        output = NULL;
    }
    if (function) {
        last_header = Py_NewRef(header);
        last_function = Py_NewRef(function);
    }

    if (PyErr_Occurred())
        PyErr_Print();
    Py_XDECREF(answer);
    return output ? code : CODE_BROKEN;
}

static int write_plain(weir_call *call, PyObject *plain)
{
    size_t size = PyBytes_Size(plain);
    char *output = take_output(call, size + 1);
    if (output)
        *(char *)mempcpy(output, PyBytes_AsString(plain), size) = PAYLOAD_PLAIN;
    return output ? 0 : CODE_BROKEN;
}

// ---- One task -----------------------------------------------------------------------------------

static PyObject *describe_exception(void)
{
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    if (traceback)
        PyException_SetTraceback(error, traceback);

    Py_XDECREF(type);
    Py_XDECREF(traceback);
    return PyObject_CallMethod(handler, "raised", "(N)", error);
}

static int run_plain(weir_call *call, const char *payload, size_t size)
{
    PyObject *bytes = PyBytes_FromStringAndSize(payload, (Py_ssize_t)size);
    PyObject *arguments = bytes ? payload_load_plain(bytes) : NULL;
    Py_XDECREF(bytes);

    PyObject *keywords = arguments ? PyTuple_GetItem(arguments, 1) : NULL;
    PyObject *result = keywords ? PyObject_Call(last_function, PyTuple_GetItem(arguments, 0),
                                                keywords == Py_None ? NULL : keywords)
                                : NULL;
    PyObject *plain = result ? payload_dump_plain(result) : NULL;

    int code = !plain ? write_answer(call, describe_exception())
               : plain == Py_None
                   ? write_answer(call, PyObject_CallMethod(handler, "returned", "(O)", result))
                   : write_plain(call, plain);
    Py_XDECREF(plain);
    Py_XDECREF(result);
    Py_XDECREF(arguments);
    return code;
}

static int run_other(weir_call *call, const char *input, size_t size)
{
    Py_CLEAR(last_header);
    Py_CLEAR(last_function);
    PyObject *view = PyMemoryView_FromMemory((char *)input, (Py_ssize_t)size, PyBUF_READ);
    return write_answer(call, PyObject_CallMethod(handler, "run", "(N)", view));
}

static int run_task(weir_call *call, const void *input, size_t size)
{
    PyEval_RestoreThread(worker_thread);
    present = call;

    const char *bytes = input;
    size_t header_size = last_header ? (size_t)PyBytes_Size(last_header) : size;
    bool is_plain = size > header_size && bytes[size - 1] == PAYLOAD_PLAIN &&
                    memcmp(bytes, PyBytes_AsString(last_header), header_size) == 0;
    int code = is_plain ? run_plain(call, bytes + header_size, size - header_size)
                        : run_other(call, bytes, size);

    if (call->dependency_count > 0)
        views_end_task();
    present = NULL;
    worker_thread = PyEval_SaveThread();
    return code;
}

FUNCTION(serve)
{
    if (!PyArg_ParseTuple(arguments, "O", &handler))
        return NULL;

    worker_thread = PyEval_SaveThread();
    int error = weir_serve(run_task, NULL);
    PyEval_RestoreThread(worker_thread);
    return error ? errors_raise(error) : Py_NewRef(Py_None);
}

FUNCTION(dependency_count)
{
    return PyLong_FromSize_t(present ? present->dependency_count : 0);
}

FUNCTION(dependency)
{
    Py_ssize_t index;
    if (!PyArg_ParseTuple(arguments, "n", &index))
        return NULL;
    if (!present)
        return PyErr_Format(PyExc_RuntimeError, "no task is running");

    weir_result result;
    int error = weir_dependency(present, index, &result);
    return error ? errors_raise(error) : views_open(&result);
}
