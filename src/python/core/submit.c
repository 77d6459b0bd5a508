// Submitting. Nothing here waits for room. Each call enters its task where Python will look for it
// before it returns, so that Ctrl-C cannot come in between.
#include "python/core/errors.h"
#include "python/core/interrupts.h"
#include "python/core/payload.h"
#include "python/core/pool.h"

enum { COPIED_SIZE_MAX = 1024, ITEMS_AT_ONCE = 256 };

struct order {
    struct pool *pool;
    weir_queue *queue; // NULL for a value
    weir_task_options options;
};

static struct order order_new(void)
{
    return (struct order){.options = {.size = sizeof(weir_task_options), .nonblocking = true}};
}

// From a list of ids. It is to be freed.
static bool read_after(PyObject *list, weir_task_options *options)
{
    Py_ssize_t count = PyList_Size(list);
    weir_task *after = count > 0 ? calloc(count, sizeof *after) : NULL;
    if (count > 0 && !after)
        PyErr_NoMemory();
    for (Py_ssize_t i = 0; after && i < count; i++)
        after[i] = PyLong_AsUnsignedLongLong(PyList_GetItem(list, i));

    options->after = after;
    options->after_count = after ? count : 0;
    return !PyErr_Occurred();
}

// Each returns an error of Weir's. After one of Python's, that is WEIR_EINVAL.
static int send_in_place(const struct order *order, PyObject *pieces, Py_ssize_t size,
                         weir_task *task)
{
    weir_pool *handle = order->pool->handle;
    void *bytes;
    int error = order->queue ? weir_reserve(order->queue, size, &order->options, &bytes, task)
                             : weir_put(handle, size, &order->options, &bytes, task);
    if (error)
        return error;

    size = payload_join(pieces, bytes, size);
    error = size < 0 ? WEIR_EINVAL : weir_commit(handle, *task, size);
    if (error)
        weir_release(handle, *task);
    return error;
}

static int send_pieces(const struct order *order, PyObject *pieces, weir_task *task)
{
    Py_ssize_t size = payload_join(pieces, NULL, 0);
    if (size < 0)
        return WEIR_EINVAL;
    if (size > COPIED_SIZE_MAX || !order->queue)
        return send_in_place(order, pieces, size, task);

    char bytes[COPIED_SIZE_MAX];
    size = payload_join(pieces, bytes, size);
    return size < 0 ? WEIR_EINVAL
                    : weir_submit_with(order->queue, bytes, size, &order->options, task);
}

// Returns its id.
static PyObject *send_task(const struct order *order, PyObject *pieces)
{
    weir_task task = 0;
    interrupts_note(order->pool);
    int error = IN_POOL(order->pool, send_pieces(order, pieces, &task));
    return error ? errors_raise(error) : PyLong_FromUnsignedLongLong(task);
}

FUNCTION(submit)
{
    static PyObject *_Atomic attribute;
    struct order order = order_new();
    PyObject *pieces, *after, *pending, *future;
    if (!PyArg_ParseTuple(arguments, "O&O&zO!O!O!O", pool_convert, &order.pool, pool_convert_queue,
                          &order.queue, &order.options.name, &PyList_Type, &pieces, &PyList_Type,
                          &after, &PyDict_Type, &pending, &future) ||
        (!attribute && !(attribute = PyUnicode_InternFromString("_task"))))
        return NULL;

    PyObject *task = read_after(after, &order.options) ? send_task(&order, pieces) : NULL;
    bool is_entered = task && PyDict_SetItem(pending, task, future) == 0 &&
                      PyObject_SetAttr(future, attribute, task) == 0;
    free((void *)order.options.after);
    Py_XDECREF(task);
    return is_entered ? Py_NewRef(Py_None) : NULL;
}

FUNCTION(put)
{
    struct order order = order_new();
    PyObject *pieces;
    if (!PyArg_ParseTuple(arguments, "O&O!", pool_convert, &order.pool, &PyList_Type, &pieces))
        return NULL;
    return send_task(&order, pieces);
}

// `pieces` is the header, room for the call, and the last byte. False if the item has not gone; if
// no exception is set, the caller's slower way may yet do.
static bool send_item(const struct order *order, PyObject *pieces, PyObject *item,
                      PyObject *keywords, PyObject *ids)
{
    PyObject *call = PyTuple_Pack(2, item, keywords);
    PyObject *plain = call ? payload_dump_plain(call) : NULL;
    Py_XDECREF(call);
    if (!plain || PyList_SetItem(pieces, 1, plain) < 0 || plain == Py_None)
        return false;

    weir_task task = 0;
    if (IN_POOL(order->pool, send_pieces(order, pieces, &task)) < 0)
        return false;

    PyObject *id = PyLong_FromUnsignedLongLong(task);
    bool is_entered = id && PyList_Append(ids, id) == 0;
    Py_XDECREF(id);
    return is_entered;
}

// It takes one item at a time, since an iterator may change what it gave last.
static PyObject *send_items(const struct order *order, PyObject *pieces, PyObject *items,
                            PyObject *keywords, PyObject *ids)
{
    for (int count = 0; count < ITEMS_AT_ONCE; count++) {
        PyObject *item = PyIter_Next(items);
        if (!item)
            return PyErr_Occurred() ? NULL : Py_NewRef(Py_False);
        if (!send_item(order, pieces, item, keywords, ids) && !PyErr_Occurred())
            return item;

        Py_DECREF(item);
        if (PyErr_Occurred())
            return NULL;
    }
    return Py_NewRef(Py_True);
}

FUNCTION(submit_items)
{
    struct order order = order_new();
    unsigned long long tag;
    PyObject *pieces, *after, *items, *keywords, *ids;
    if (!PyArg_ParseTuple(arguments, "O&O&zKO!O!OOO!", pool_convert, &order.pool,
                          pool_convert_queue, &order.queue, &order.options.name, &tag, &PyList_Type,
                          &pieces, &PyList_Type, &after, &items, &keywords, &PyList_Type, &ids))
        return NULL;

    order.options.tag = tag;
    interrupts_note(order.pool);
    PyObject *rest =
        read_after(after, &order.options) ? send_items(&order, pieces, items, keywords, ids) : NULL;
    free((void *)order.options.after);
    return rest;
}
