#include "python/core/views.h"

#include <stdatomic.h>
#include <sys/mman.h>

#include "base/macros.h"

// From this size on, it is cheaper to look for garbage that holds a view than to copy the view.
#define COLLECTED_SIZE_MIN (16 * MIB)

struct view {
    PyObject base;
    weir_task task;
    const void *source; // where weir_dependency() has it
    size_t size;
    char *mapping; // from the start of that page
    size_t skew;
    bool is_private;
    atomic_long exports;
};

static PyObject *view_type;
static PyObject *in_task; // a list

// Mapping a view's pages costs as much as reading them, so the latest are kept for the next tasks.
static struct view *recent[16];

static int get_buffer(PyObject *self, Py_buffer *buffer, int flags)
{
    struct view *view = (struct view *)self;
    int result = PyBuffer_FillInfo(buffer, self, view->mapping + view->skew, (Py_ssize_t)view->size,
                                   true, flags);
    view->exports += result == 0;
    return result;
}

static void release_buffer(PyObject *self, Py_buffer *buffer)
{
    (void)buffer;
    ((struct view *)self)->exports--;
}

static void destroy(PyObject *self)
{
    struct view *view = (struct view *)self;
    if (view->mapping)
        munmap(view->mapping, view->skew + view->size);
    PyObject_Free(self);
    Py_DECREF(view_type);
}

bool views_start(void)
{
    static PyType_Slot slots[] = {{Py_bf_getbuffer, get_buffer},
                                  {Py_bf_releasebuffer, release_buffer},
                                  {Py_tp_dealloc, destroy},
                                  {0}};
    static PyType_Spec spec = {"weir._core.View", sizeof(struct view), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    return (view_type = PyType_FromSpec(&spec)) && (in_task = PyList_New(0));
}

static void replace_recent(size_t index, struct view *view)
{
    PyObject *old = (PyObject *)recent[index];
    recent[index] = view;
    Py_XDECREF(old);
}

// An old size of 0 asks for a second mapping of the same pages.
static struct view *create(const weir_result *result)
{
    static size_t next;
    struct view *view = (struct view *)PyType_GenericAlloc((PyTypeObject *)view_type, 0);
    if (!view)
        return NULL;

    view->task = result->task;
    view->source = result->data;
    view->size = result->size;
    view->skew = (uintptr_t)result->data % getpagesize();
    void *mapping =
        mremap((char *)result->data - view->skew, 0, view->skew + view->size, MREMAP_MAYMOVE);
    if (mapping == MAP_FAILED) {
        PyErr_SetFromErrno(PyExc_OSError);
        Py_DECREF((PyObject *)view);
        return NULL;
    }

    view->mapping = mapping;
    replace_recent(next++ % COUNT_OF(recent), view);
    return view;
}

PyObject *views_open(const weir_result *result)
{
    if ((Py_ssize_t)result->size < LARGE_SIZE)
        return PyBytes_FromStringAndSize(result->data, (Py_ssize_t)result->size);

    struct view *view = NULL;
    for (size_t i = 0; i < COUNT_OF(recent); i++)
        if (recent[i] && recent[i]->task == result->task && recent[i]->source == result->data)
            view = recent[i];

    PyObject *object = (PyObject *)(view ?: create(result));
    return object && PyList_Append(in_task, object) == 0 ? Py_NewRef(object) : NULL;
}

// The move is one step, so a thread that is reading it sees no gap.
static void make_private(struct view *view)
{
    size_t size = view->skew + view->size;
    void *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (copy == MAP_FAILED || mprotect(memcpy(copy, view->mapping, size), size, PROT_READ) < 0 ||
        mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, view->mapping) == MAP_FAILED) {
        perror("weir: cannot copy a shared value that the task has kept");
        _exit(EXIT_FAILURE);
    }
    view->is_private = true;
}

static bool is_kept(const struct view *view)
{
    return view->exports > 0 && !view->is_private;
}

void views_end_task(void)
{
    Py_ssize_t count = PyList_Size(in_task);
    if (count == 0)
        return;

    for (Py_ssize_t i = 0; i < count; i++) {
        struct view *view = (struct view *)PyList_GetItem(in_task, i);
        if (is_kept(view) && view->size >= COLLECTED_SIZE_MIN)
            PyGC_Collect();
        if (is_kept(view))
            make_private(view);
    }
    PyList_SetSlice(in_task, 0, count, NULL);

    for (size_t i = 0; i < COUNT_OF(recent); i++)
        if (recent[i] && recent[i]->is_private && recent[i]->exports == 0)
            replace_recent(i, NULL);
}
