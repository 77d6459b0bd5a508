// weir._core: as much of the C API as the executor needs. Payloads go between Python's buffers and
// the pool's memory in one copy.
#define Py_LIMITED_API 0x030b0000
#include <Python.h>

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <weir.h>

enum { RESULTS_AT_ONCE = 64, WORDS_MAX = 64, LARGE_SIZE = 64 * 1024 };
enum { ROOM_PAUSE_US = 2000, ROOM_PAUSES_MAX = 5000 };

static PyObject *error_type;

// Raises Error(code, cause).
static PyObject *fail(int code)
{
    const char *detail = weir_error_detail();
    PyObject *arguments = Py_BuildValue(
        "iN", code, PyUnicode_DecodeUTF8(detail, (Py_ssize_t)strlen(detail), "replace"));
    if (arguments)
        PyErr_SetObject(error_type, arguments);
    Py_XDECREF(arguments);
    return NULL;
}

// For a call that may wait for the scheduler.
#define WITHOUT_GIL(call)                            \
    ({                                               \
        PyThreadState *thread = PyEval_SaveThread(); \
        int outcome = (call);                        \
        PyEval_RestoreThread(thread);                \
        outcome;                                     \
    })

// These are converters for PyArg_ParseTuple().

static int to_handle(PyObject *capsule, void **handle)
{
    return (*handle = PyCapsule_GetPointer(capsule, NULL)) != NULL;
}

static int to_words(PyObject *list, const char **words)
{
    Py_ssize_t count = PyList_Size(list);
    if (count >= WORDS_MAX)
        PyErr_Format(PyExc_ValueError, "more than %d settings", WORDS_MAX - 1);
    for (Py_ssize_t i = 0; i < count && !PyErr_Occurred(); i++)
        words[i] = PyBytes_AsString(PyList_GetItem(list, i));
    return !PyErr_Occurred();
}

// Returns the size of a list of buffers; or -1. Unless `to` is NULL it copies them there, and they
// must still fit in `room`, though another thread may have resized one.
static Py_ssize_t join(PyObject *pieces, char *to, Py_ssize_t room)
{
    Py_ssize_t size = 0;
    for (Py_ssize_t i = 0; i < PyList_Size(pieces) && !PyErr_Occurred(); i++) {
        Py_buffer piece;
        if (PyObject_GetBuffer(PyList_GetItem(pieces, i), &piece, PyBUF_ANY_CONTIGUOUS) < 0)
            return -1;

        if (to && piece.len > room - size)
            PyErr_SetString(PyExc_BufferError, "a buffer grew while it was being sent");
        else if (to && piece.len >= LARGE_SIZE)
            WITHOUT_GIL(!memcpy(to + size, piece.buf, piece.len));
        else if (to)
            memcpy(to + size, piece.buf, piece.len);
        size += piece.len;
        PyBuffer_Release(&piece);
    }
    return PyErr_Occurred() ? -1 : size;
}

// ---- The client ---------------------------------------------------------------------------------

#define FUNCTION(name) \
    static PyObject *core_##name(PyObject *module __attribute__((unused)), PyObject *arguments)

FUNCTION(connect)
{
    const char *name;
    weir_pool *pool;
    if (!PyArg_ParseTuple(arguments, "s", &name))
        return NULL;
    int error = WITHOUT_GIL(weir_connect(name, &pool));
    return error ? fail(error) : PyCapsule_New(pool, NULL, NULL);
}

FUNCTION(launch)
{
    const char *settings[WORDS_MAX] = {0};
    weir_pool_options options = {.size = sizeof options, .settings = settings};
    weir_pool *pool;
    if (!PyArg_ParseTuple(arguments, "O&", to_words, settings))
        return NULL;
    int error = WITHOUT_GIL(weir_launch(&options, &pool));
    return error ? fail(error) : PyCapsule_New(pool, NULL, NULL);
}

FUNCTION(disconnect)
{
    weir_pool *pool;
    if (!PyArg_ParseTuple(arguments, "O&", to_handle, &pool))
        return NULL;
    WITHOUT_GIL((weir_disconnect(pool), 0));
    Py_RETURN_NONE;
}

FUNCTION(open_queue)
{
    weir_pool *pool;
    weir_queue *queue;
    long long timeout_ns;
    const char *worker[WORDS_MAX] = {0};
    weir_queue_options options = {
        .size = sizeof options, .worker_command = worker, .function = "python"};
    if (!PyArg_ParseTuple(arguments, "O&O&zziiiLizz", to_handle, &pool, to_words, worker,
                          &options.needs, &options.class_name, &options.cap, &options.priority,
                          &options.retries, &timeout_ns, &options.tasks_per_worker,
                          &options.strategy, &options.on))
        return NULL;

    options.timeout_ns = timeout_ns;
    int error = WITHOUT_GIL(weir_queue_open(pool, &options, &queue));
    return error ? fail(error) : PyCapsule_New(queue, NULL, NULL);
}

// Never waits for room. Sets `future._task` to the task's id.
FUNCTION(submit)
{
    weir_pool *pool;
    weir_queue *queue;
    PyObject *pieces;
    PyObject *future;
    unsigned long long tag;
    if (!PyArg_ParseTuple(arguments, "O&O&KO!O", to_handle, &pool, to_handle, &queue, &tag,
                          &PyList_Type, &pieces, &future))
        return NULL;

    void *input;
    weir_task task;
    weir_task_options options = {.size = sizeof options, .tag = tag, .nonblocking = true};
    Py_ssize_t size = join(pieces, NULL, 0);
    int error = size < 0 ? 0 : weir_reserve(queue, size, &options, &input, &task);
    if (size < 0 || error)
        return error ? fail(error) : NULL;

    if (join(pieces, input, size) >= 0 && (error = weir_commit(pool, task, size)) == 0)
        return PyObject_CallMethod(future, "__setattr__", "sK", "_task", (unsigned long long)task);
    if (error)
        fail(error);
    weir_release(pool, task);
    return NULL;
}

// Calls `take(status, code, message, output)` with a view that is valid only during that call,
// releases the task, and calls `settle(tag, what take returned)`.
static bool hand_over(weir_pool *pool, const weir_result *result, PyObject *take, PyObject *settle)
{
    PyObject *taken = PyObject_CallFunction(
        take, "iiyN", result->status, result->code, result->message,
        PyMemoryView_FromMemory((char *)result->data, (Py_ssize_t)result->size, PyBUF_READ));
    weir_release(pool, result->task);

    PyObject *none =
        taken ? PyObject_CallFunction(settle, "KN", (unsigned long long)result->tag, taken) : NULL;
    Py_XDECREF(none);
    return none != NULL;
}

// Hands over the results that come within the time, and returns how many there were.
FUNCTION(collect)
{
    weir_pool *pool;
    PyObject *take;
    PyObject *settle;
    long long timeout_ns;
    if (!PyArg_ParseTuple(arguments, "O&LOO", to_handle, &pool, &timeout_ns, &take, &settle))
        return NULL;

    weir_result results[RESULTS_AT_ONCE];
    int count = WITHOUT_GIL(weir_wait_any(pool, timeout_ns, results, RESULTS_AT_ONCE));
    for (int i = 0; i < count; i++)
        if (!hand_over(pool, &results[i], take, settle))
            return NULL;
    return count < 0 ? fail(count) : PyLong_FromLong(count);
}

// Returns whether it was cancelled. Unless `even_running`, only if it had not started.
FUNCTION(cancel)
{
    weir_pool *pool;
    unsigned long long task;
    int even_running;
    if (!PyArg_ParseTuple(arguments, "O&Kp", to_handle, &pool, &task, &even_running))
        return NULL;
    return PyBool_FromLong(WITHOUT_GIL((even_running ? weir_cancel : weir_withdraw)(pool, task)) ==
                           0);
}

// False if the task has gone.
FUNCTION(has_started)
{
    weir_pool *pool;
    unsigned long long task;
    if (!PyArg_ParseTuple(arguments, "O&K", to_handle, &pool, &task))
        return NULL;

    weir_info info = {.size = sizeof info};
    int error = WITHOUT_GIL(weir_task_info(pool, task, &info));
    return PyBool_FromLong(!error && info.state != WEIR_WAITING);
}

// Some builds of Python, conda's among them, lack os.memfd_create().
FUNCTION(memfd_create)
{
    const char *name;
    if (!PyArg_ParseTuple(arguments, "s", &name))
        return NULL;
    int fd = memfd_create(name, MFD_CLOEXEC);
    return fd < 0 ? PyErr_SetFromErrno(PyExc_OSError) : PyLong_FromLong(fd);
}

// ---- The worker ---------------------------------------------------------------------------------

static PyThreadState *worker_thread;

// Workers can outrun the thread that collects their results, so they wait for it. But what fills
// the pool may be the inputs of later tasks, and then no room will come.
static int await_output(weir_call *call, size_t size)
{
    for (int pauses = 0; pauses < ROOM_PAUSES_MAX && !weir_output(call, size) && errno == EAGAIN;
         pauses++)
        usleep(ROOM_PAUSE_US);
    return 0;
}

static int write_output(weir_call *call, PyObject *answer)
{
    int code;
    PyObject *pieces;
    Py_ssize_t size = answer && PyArg_ParseTuple(answer, "iO!", &code, &PyList_Type, &pieces)
                          ? join(pieces, NULL, 0)
                          : -1;
    if (size < 0) {
        PyErr_Print();
        return -1;
    }

    if (!weir_output(call, size))
        WITHOUT_GIL(await_output(call, size));

    // With no room, Weir's own message says so.
    void *output = weir_output(call, size);
    if (output && join(pieces, output, size) >= 0)
        return code;

    if (output) {
        weir_output(call, 0);
        PyErr_Print();
    }
    return -1;
}

// The handler takes a view of the input, and returns the code and a list of buffers.
static int run_task(weir_call *call, const void *input, size_t size)
{
    PyEval_RestoreThread(worker_thread);
    PyObject *answer = PyObject_CallFunction(
        call->state, "N", PyMemoryView_FromMemory((char *)input, (Py_ssize_t)size, PyBUF_READ));
    int code = write_output(call, answer);
    Py_XDECREF(answer);
    worker_thread = PyEval_SaveThread();
    return code;
}

FUNCTION(serve)
{
    PyObject *handler;
    if (!PyArg_ParseTuple(arguments, "O", &handler))
        return NULL;

    worker_thread = PyEval_SaveThread();
    int error = weir_serve(run_task, handler);
    PyEval_RestoreThread(worker_thread);
    return error ? fail(error) : Py_NewRef(Py_None);
}

PyMODINIT_FUNC PyInit__core(void)
{
    // clang-format off
#define METHOD(name) {#name, core_##name, METH_VARARGS, NULL}
    // clang-format on
    static PyMethodDef methods[] = {METHOD(connect),
                                    METHOD(launch),
                                    METHOD(disconnect),
                                    METHOD(open_queue),
                                    METHOD(submit),
                                    METHOD(collect),
                                    METHOD(cancel),
                                    METHOD(has_started),
                                    METHOD(memfd_create),
                                    METHOD(serve),
                                    {0}};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "weir._core", .m_size = -1,
                                     .m_methods = methods};

    PyObject *module = PyModule_Create(&definition);
    error_type = PyErr_NewException("weir._core.Error", NULL, NULL);
    if (!module || !error_type || PyModule_AddObjectRef(module, "Error", error_type) < 0)
        return NULL;

#define CONSTANT(name, code, text) PyModule_AddIntConstant(module, &#name[strlen("WEIR_")], code);
    WEIR_ERROR_MAP(CONSTANT)
    WEIR_STATUS_MAP(CONSTANT)
    PyModule_AddStringConstant(module, "VERSION", WEIR_VERSION);
    return module;
}
