// Collecting, which any thread may do. A small success is copied out and released at once. Whatever
// else there is stays in the pool, for Python to read.
#include "python/core/errors.h"
#include "python/core/pool.h"

enum { RESULTS_AT_ONCE = 256 };

struct tables {
    PyObject *arrived; // by id: a future's bytes; or for any result that has stayed, its tag
    PyObject *batches; // by tag: a dict that has the bytes of one map's results, by id
};

// Two threads may have been told of the same result. Only one gets its bytes; the other gets NULL.
static PyObject *take(struct pool *pool, weir_task task, uint64_t *tag)
{
    weir_result result;
    PyObject *outcome = NULL;
    pthread_mutex_lock(&pool->taking);
    if (weir_wait(pool->handle, task, 0, &result) == 0) {
        bool stays = result.status != WEIR_DONE || (Py_ssize_t)result.size >= LARGE_SIZE;
        *tag = stays ? 0 : result.tag;
        outcome = stays ? PyLong_FromUnsignedLongLong(result.tag)
                        : PyBytes_FromStringAndSize(result.data, (Py_ssize_t)result.size);
        if (!stays)
            weir_release(pool->handle, task);
    }
    pthread_mutex_unlock(&pool->taking);
    return outcome;
}

static PyObject *find_table(const struct tables *tables, uint64_t tag)
{
    if (!tag)
        return Py_NewRef(tables->arrived);

    PyObject *key = PyLong_FromUnsignedLongLong(tag);
    PyObject *table = key ? PyObject_GetItem(tables->batches, key) : NULL;
    Py_XDECREF(key);

    // A map that is cut short by a shutdown has no use for it.
    if (!table && PyErr_ExceptionMatches(PyExc_KeyError))
        PyErr_Clear();
    return table;
}

static void enter(struct pool *pool, const struct tables *tables, weir_task task)
{
    uint64_t tag;
    PyObject *outcome = take(pool, task, &tag);
    PyObject *table = outcome ? find_table(tables, tag) : NULL;
    PyObject *id = table ? PyLong_FromUnsignedLongLong(task) : NULL;
    if (id)
        PyDict_SetItem(table, id, outcome);
    Py_XDECREF(id);
    Py_XDECREF(table);
    Py_XDECREF(outcome);
}

static int collect(struct pool *pool, const struct tables *tables, int64_t timeout_ns)
{
    weir_result results[RESULTS_AT_ONCE];
    int count = weir_wait_any(pool->handle, 0, results, RESULTS_AT_ONCE);
    if (count == 0 && timeout_ns > 0)
        count = WITHOUT_GIL(weir_wait_any(pool->handle, timeout_ns, results, RESULTS_AT_ONCE));

    for (int i = 0; i < count && !PyErr_Occurred(); i++)
        enter(pool, tables, results[i].task);
    return count;
}

FUNCTION(collect)
{
    struct pool *pool;
    struct tables tables;
    long long timeout_ns;
    if (!PyArg_ParseTuple(arguments, "O&O!O!L", pool_convert, &pool, &PyDict_Type, &tables.arrived,
                          &PyDict_Type, &tables.batches, &timeout_ns))
        return NULL;

    int count = IN_POOL(pool, collect(pool, &tables, timeout_ns));
    return count < 0 || PyErr_Occurred() ? errors_raise(count)
                                         : PyBool_FromLong(count == RESULTS_AT_ONCE);
}

static int wait_for(struct pool *pool, const struct tables *tables, weir_task task,
                    int64_t timeout_ns)
{
    weir_result result;
    int error = weir_wait(pool->handle, task, 0, &result);
    if (error == WEIR_EAGAIN && timeout_ns > 0)
        error = WITHOUT_GIL(weir_wait(pool->handle, task, timeout_ns, &result));
    if (!error)
        enter(pool, tables, task);
    return error;
}

FUNCTION(wait)
{
    struct pool *pool;
    struct tables tables;
    unsigned long long task;
    long long timeout_ns;
    if (!PyArg_ParseTuple(arguments, "O&O!O!KL", pool_convert, &pool, &PyDict_Type, &tables.arrived,
                          &PyDict_Type, &tables.batches, &task, &timeout_ns))
        return NULL;

    int error = IN_POOL(pool, wait_for(pool, &tables, task, timeout_ns));
    return PyErr_Occurred() ? NULL : PyLong_FromLong(error);
}

FUNCTION(result)
{
    struct pool *pool;
    unsigned long long task;
    weir_result result = {0};
    if (!PyArg_ParseTuple(arguments, "O&K", pool_convert, &pool, &task))
        return NULL;
    if (IN_POOL(pool, weir_wait(pool->handle, task, 0, &result)) < 0)
        return Py_NewRef(Py_None);

    return Py_BuildValue(
        "iiNN", result.status, result.code, errors_text(result.message),
        PyMemoryView_FromMemory((char *)result.data, (Py_ssize_t)result.size, PyBUF_READ));
}

FUNCTION(release)
{
    struct pool *pool;
    unsigned long long task;
    if (!PyArg_ParseTuple(arguments, "O&K", pool_convert, &pool, &task))
        return NULL;

    IN_POOL(pool, weir_release(pool->handle, task));
    return Py_NewRef(Py_None);
}
