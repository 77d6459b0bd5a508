// Collecting, which any thread may do. A small success is copied out and released at once. Whatever
// else there is stays in the pool, for Python to read.
#include "python/core/attributes.h"
#include "python/core/errors.h"
#include "python/core/payload.h"
#include "python/core/pool.h"

enum { RESULTS_AT_ONCE = 256 };

// From the tuple that weir._settler.Settler has.
struct tables {
    struct pool *pool;
    PyObject *pending; // futures, by id
    PyObject *arrived; // by id: a future's bytes; or for any result that has stayed, its tag
    PyObject *batches; // by tag: a dict that has the bytes of one map's results, by id
};

static int convert_tables(PyObject *tuple, struct tables *tables)
{
    *tables = (struct tables){NULL, PyTuple_GetItem(tuple, 1), PyTuple_GetItem(tuple, 2),
                              PyTuple_GetItem(tuple, 3)};
    return tables->batches && pool_convert(PyTuple_GetItem(tuple, 0), &tables->pool);
}

// Two threads may have been told of the same result. Only one gets its bytes; the other gets NULL.
static PyObject *take(struct pool *pool, weir_task task, uint64_t *tag)
{
    weir_result result;
    PyObject *outcome = NULL;
    pthread_mutex_lock(&pool->taking);
    if (weir_wait(pool->handle, task, 0, &result) == 0) {
        bool stays = result.status != WEIR_DONE || (Py_ssize_t)result.size >= LARGE_SIZE;
        *tag = stays ? TAG_FUTURE : result.tag;
        outcome = stays ? PyLong_FromUnsignedLongLong(result.tag)
                        : PyBytes_FromStringAndSize(result.data, (Py_ssize_t)result.size);
        if (!stays)
            weir_release(pool->handle, task);
    }
    pthread_mutex_unlock(&pool->taking);
    return outcome;
}

// Returns whether it has: the future must be unwatched, and the result plain. It is the GIL that
// keeps anybody from beginning to watch it meanwhile.
static bool finish_future(const struct tables *tables, PyObject *id, PyObject *payload)
{
#ifdef Py_GIL_DISABLED
    (void)tables, (void)id, (void)payload;
    return false;
#else
    PyObject *result = payload_is_plain(payload) ? payload_load_plain(payload) : NULL;
    PyObject *future = result ? Py_XNewRef(PyDict_GetItem(tables->pending, id)) : NULL;
    PyObject *is_watched = future ? PyObject_GetAttr(future, attributes.is_watched) : NULL;
    bool is_finished = is_watched == Py_False &&
                       PyObject_SetAttr(future, attributes.result, result) == 0 &&
                       PyObject_SetAttr(future, attributes.state, attributes.finished) == 0 &&
                       PyObject_SetAttr(future, attributes.call, Py_None) == 0 &&
                       PyDict_DelItem(tables->pending, id) == 0;
    Py_XDECREF(is_watched);
    Py_XDECREF(future);
    Py_XDECREF(result);
    return is_finished;
#endif
}

static PyObject *find_table(const struct tables *tables, uint64_t tag)
{
    if (tag <= TAG_SHORTCUT)
        return Py_NewRef(tables->arrived);

    PyObject *key = PyLong_FromUnsignedLongLong(tag);
    PyObject *table = key ? PyObject_GetItem(tables->batches, key) : NULL;
    Py_XDECREF(key);
    return table;
}

// Returns whether the task had finished, and was still there.
static bool enter(const struct tables *tables, weir_task task)
{
    uint64_t tag;
    PyObject *outcome = take(tables->pool, task, &tag);
    PyObject *id = outcome ? PyLong_FromUnsignedLongLong(task) : NULL;
    if (id && !(tag == TAG_SHORTCUT && finish_future(tables, id, outcome))) {
        PyObject *table = find_table(tables, tag);
        if (table)
            PyDict_SetItem(table, id, outcome);
        Py_XDECREF(table);
    }
    Py_XDECREF(id);
    Py_XDECREF(outcome);
    return outcome != NULL;
}

static int collect(const struct tables *tables, int64_t timeout_ns)
{
    weir_pool *handle = tables->pool->handle;
    weir_result results[RESULTS_AT_ONCE];
    int count = weir_wait_any(handle, 0, results, RESULTS_AT_ONCE);
    if (count == 0 && timeout_ns > 0)
        count = WITHOUT_GIL(weir_wait_any(handle, timeout_ns, results, RESULTS_AT_ONCE));

    for (int i = 0; i < count && !PyErr_Occurred(); i++)
        enter(tables, results[i].task);
    return count;
}

FUNCTION(collect)
{
    struct tables tables;
    long long timeout_ns;
    if (!PyArg_ParseTuple(arguments, "O&L", convert_tables, &tables, &timeout_ns))
        return NULL;

    int count = IN_POOL(tables.pool, collect(&tables, timeout_ns));
    return count < 0 || PyErr_Occurred() ? errors_raise(count)
                                         : PyBool_FromLong(count == RESULTS_AT_ONCE);
}

static int wait_for(const struct tables *tables, weir_task task, int64_t timeout_ns)
{
    if (enter(tables, task))
        return 0;

    int error = WITHOUT_GIL(weir_wait(tables->pool->handle, task, timeout_ns, &(weir_result){0}));
    if (!error)
        enter(tables, task);
    return error;
}

FUNCTION(wait)
{
    struct tables tables;
    unsigned long long task;
    long long timeout_ns;
    if (!PyArg_ParseTuple(arguments, "O&KL", convert_tables, &tables, &task, &timeout_ns))
        return NULL;

    int error = IN_POOL(tables.pool, wait_for(&tables, task, timeout_ns));
    return PyErr_Occurred() ? NULL : PyBool_FromLong(error != WEIR_EAGAIN);
}

// NULL if the item's result has not come, or is not plain.
static PyObject *take_item(const struct tables *tables, PyObject *batch, PyObject *id)
{
    uint64_t tag = TAG_SHORTCUT;
    PyObject *payload = Py_XNewRef(PyDict_GetItem(batch, id))
                            ?: take(tables->pool, PyLong_AsUnsignedLongLong(id), &tag);
    if (!payload)
        return NULL;

    PyObject *result = payload_is_plain(payload) ? payload_load_plain(payload) : NULL;
    PyDict_SetItem(tag == TAG_FUTURE ? tables->arrived : batch, id, result ? Py_None : payload);
    Py_DECREF(payload);
    return result;
}

static int take_items(const struct tables *tables, PyObject *batch, PyObject *ids, Py_ssize_t start,
                      Py_ssize_t end, PyObject *results)
{
    PyObject *result;
    for (Py_ssize_t i = start; i < end && i < start + RESULTS_AT_ONCE &&
                               (result = take_item(tables, batch, PyList_GetItem(ids, i)));
         i++) {
        PyList_Append(results, result);
        Py_DECREF(result);
    }
    return 0;
}

FUNCTION(take_items)
{
    struct tables tables;
    PyObject *batch, *ids;
    Py_ssize_t start, end;
    if (!PyArg_ParseTuple(arguments, "O&O!O!nn", convert_tables, &tables, &PyDict_Type, &batch,
                          &PyList_Type, &ids, &start, &end))
        return NULL;

    PyObject *results = PyList_New(0);
    if (results)
        IN_POOL(tables.pool, take_items(&tables, batch, ids, start, end, results));
    if (PyErr_Occurred())
        Py_CLEAR(results);
    return results;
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
