#include "python/core/interrupts.h"

#include <signal.h>

static atomic_uint count;
static void (*_Atomic pythons_handler)(int signal);

static void on_interrupt(int signal)
{
    count++;
    pythons_handler(signal);
}

void interrupts_note(struct pool *pool)
{
    atomic_store_explicit(&pool->interrupts, count, memory_order_relaxed);
}

// Another handler may have gone in front of ours, and ours must not then go in front of that.
FUNCTION(watch_interrupts)
{
    struct sigaction action;
    sigaction(SIGINT, NULL, &action);
    bool is_function = action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN &&
                       !(action.sa_flags & SA_SIGINFO);
    if (is_function && (!pythons_handler || pythons_handler == action.sa_handler)) {
        pythons_handler = action.sa_handler;
        action.sa_handler = on_interrupt;
        sigaction(SIGINT, &action, NULL);
    }
    return Py_NewRef(Py_None);
}

FUNCTION(was_interrupted)
{
    struct pool *pool;
    if (!PyArg_ParseTuple(arguments, "O&", pool_convert, &pool))
        return NULL;
    return PyBool_FromLong(pool->interrupts != count);
}
