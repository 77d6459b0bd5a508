// Submitting. Nothing here waits for room. Each call enters its task where Python will look for it
// before it returns, so that Ctrl-C cannot come in between.
#include "python/core/attributes.h"
#include "python/core/errors.h"
#include "python/core/interrupts.h"
#include "python/core/payload.h"
#include "python/core/pool.h"

enum { COPIED_SIZE_MAX = 1024, PLAIN_SIZE_MAX = 8192, ITEMS_AT_ONCE = 256 };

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

    if (PyErr_Occurred()) {
        free(after);
        return false;
    }

    options->after = after;
    options->after_count = count;
    return true;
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

// Takes the id's reference.
static bool enter_future(PyObject *pending, PyObject *task, PyObject *future)
{
    bool is_entered = task && PyDict_SetItem(pending, task, future) == 0 &&
                      PyObject_SetAttr(future, attributes.task, task) == 0;
    Py_XDECREF(task);
    return is_entered;
}

FUNCTION(submit)
{
    struct order order = order_new();
    PyObject *pieces, *after, *pending, *future;
    if (!PyArg_ParseTuple(arguments, "O&O&zO!O!O!O", pool_convert, &order.pool, pool_convert_queue,
                          &order.queue, &order.options.name, &PyList_Type, &pieces, &PyList_Type,
                          &after, &PyDict_Type, &pending, &future))
        return NULL;

    PyObject *task = read_after(after, &order.options) ? send_task(&order, pieces) : NULL;
    free((void *)order.options.after);
    return enter_future(pending, task, future) ? Py_NewRef(Py_None) : NULL;
}

FUNCTION(put)
{
    struct order order = order_new();
    PyObject *pieces;
    if (!PyArg_ParseTuple(arguments, "O&O!", pool_convert, &order.pool, &PyList_Type, &pieces))
        return NULL;
    return send_task(&order, pieces);
}

// ---- Plain calls --------------------------------------------------------------------------------

// From the tuple that weir._call.Shortcut has. Its `after` is to be freed.
struct shortcut {
    struct order order;
    PyObject *header;
    PyObject *watched;
};

static bool read_shortcut(PyObject *terms, struct shortcut *shortcut)
{
    PyObject *name = PyTuple_GetItem(terms, 2);
    *shortcut =
        (struct shortcut){order_new(), PyTuple_GetItem(terms, 3), PyTuple_GetItem(terms, 5)};
    if (!shortcut->watched || !pool_convert(PyTuple_GetItem(terms, 0), &shortcut->order.pool) ||
        !pool_convert_queue(PyTuple_GetItem(terms, 1), &shortcut->order.queue))
        return false;

    interrupts_note(shortcut->order.pool);
    shortcut->order.options.name = PyUnicode_AsUTF8AndSize(name, NULL);
    return read_after(PyTuple_GetItem(terms, 4), &shortcut->order.options);
}

// Returns the size of the input. It is 0 if the call is not plain, or after an exception.
static size_t write_call(const struct shortcut *shortcut, PyObject *positional, PyObject *keywords,
                         char *input, size_t room)
{
    PyObject *plain = payload_dump_call(positional, keywords);
    size_t header_size = PyBytes_Size(shortcut->header);
    size_t size = plain && plain != Py_None ? header_size + PyBytes_Size(plain) + 1 : 0;
    if (size > 0 && size <= room) {
        input = mempcpy(input, PyBytes_AsString(shortcut->header), header_size);
        *(char *)mempcpy(input, PyBytes_AsString(plain), size - header_size - 1) = PAYLOAD_PLAIN;
    }
    Py_XDECREF(plain);
    return size <= room ? size : 0;
}

FUNCTION(submit_plain)
{
    struct shortcut shortcut;
    PyObject *terms, *positional, *keywords, *pending, *future;
    if (!PyArg_UnpackTuple(arguments, "submit_plain", 5, 5, &terms, &positional, &keywords,
                           &pending, &future) ||
        !read_shortcut(terms, &shortcut))
        return NULL;

    struct order *order = &shortcut.order;
    order->options.tag = TAG_SHORTCUT;
    char input[PLAIN_SIZE_MAX];
    size_t size = attributes_are_unchanged(shortcut.watched)
                      ? write_call(&shortcut, positional, keywords, input, sizeof input)
                      : 0;

    weir_task task = 0;
    bool is_sent = size > 0 &&
                   IN_POOL(order->pool, weir_submit_with(order->queue, input, size, &order->options,
                                                         &task)) == 0 &&
                   enter_future(pending, PyLong_FromUnsignedLongLong(task), future);
    free((void *)order->options.after);
    return PyErr_Occurred() ? NULL : PyBool_FromLong(is_sent);
}

// Some items of a map. They go in a burst, since a worker that keeps up with the submitter would
// fight it for every cache line.
struct burst {
    struct iovec inputs[ITEMS_AT_ONCE];
    PyObject *items; // a list; its last may be one that is not plain
    size_t count;
    char bytes[2 * PLAIN_SIZE_MAX];
};

// Each is written before the next is asked for, since an iterator may change what it gave last.
static void fill_burst(struct burst *burst, const struct shortcut *shortcut, PyObject *items,
                       PyObject *keywords, size_t count_max)
{
    char *next = burst->bytes;
    for (PyObject *item; burst->count < count_max && next <= burst->bytes + PLAIN_SIZE_MAX &&
                         (item = PyIter_Next(items));) {
        size_t size = PyList_Append(burst->items, item) == 0
                          ? write_call(shortcut, item, keywords, next, PLAIN_SIZE_MAX)
                          : 0;
        Py_DECREF(item);
        if (size == 0)
            return;

        burst->inputs[burst->count++] = (struct iovec){next, size};
        next += size;
    }
}

// Returns the items that have not gone; or None if there were none left.
static PyObject *send_burst(struct burst *burst, const struct order *order, PyObject *ids)
{
    weir_task tasks[ITEMS_AT_ONCE];
    int count = IN_POOL(order->pool, weir_submit_batch(order->queue, burst->inputs, burst->count,
                                                       &order->options, tasks));
    for (int i = 0; i < count && !PyErr_Occurred(); i++) {
        PyObject *id = PyLong_FromUnsignedLongLong(tasks[i]);
        if (id)
            PyList_Append(ids, id);
        Py_XDECREF(id);
    }

    Py_ssize_t taken = PyList_Size(burst->items);
    return PyErr_Occurred() ? NULL
           : taken == 0     ? Py_NewRef(Py_None)
                            : PyList_GetSlice(burst->items, count < 0 ? 0 : count, taken);
}

FUNCTION(submit_items)
{
    struct shortcut shortcut;
    unsigned long long tag;
    int is_passive;
    PyObject *terms, *items, *keywords, *ids;
    if (!PyArg_ParseTuple(arguments, "OKOpO!O!", &terms, &tag, &items, &is_passive, &PyDict_Type,
                          &keywords, &PyList_Type, &ids) ||
        !read_shortcut(terms, &shortcut))
        return NULL;

    struct burst burst;
    burst.count = 0;
    burst.items = PyList_New(0);
    shortcut.order.options.tag = tag;
    if (burst.items)
        fill_burst(&burst, &shortcut, items, keywords, is_passive ? ITEMS_AT_ONCE : 1);

    PyObject *rest = PyErr_Occurred() ? NULL : send_burst(&burst, &shortcut.order, ids);
    Py_XDECREF(burst.items);
    free((void *)shortcut.order.options.after);
    return rest;
}
