// What a task reads of its dependencies. Many tasks may be reading the same bytes, so it gets them
// through a mapping that cannot be written.
#include <pthread.h>

#include "base/error.h"
#include "shm/preamble.h"
#include "workers/call.h"

static const unsigned char *read_only_units(const struct segment *segment)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static const unsigned char *units;

    pthread_mutex_lock(&lock);
    const unsigned char *mapped = units = units ?: segment_map_read_only_units(segment);
    pthread_mutex_unlock(&lock);
    return mapped;
}

static bool protect(const struct segment *segment, const void **pointer)
{
    size_t offset = (uintptr_t)*pointer - (uintptr_t)segment->units;
    if (offset >= (size_t)segment->control->unit_count * UNIT_SIZE)
        return true;

    const unsigned char *units = read_only_units(segment);
    *pointer = units ? units + offset : NULL;
    return units != NULL;
}

static bool find(const struct call *call, size_t index, weir_result *result)
{
    const struct segment *segment = &call->worker->segment;
    if (!call->envelope)
        return task_finished_result(segment, preamble_dependency(call->contents.preamble, index),
                                    result);

    weir_result value;
    weir_task apart = envelope_dependency(call->envelope, index, result);
    if (!apart || !task_finished_result(segment, apart, &value))
        return !apart;

    result->data = value.data;
    result->size = value.size;
    return true;
}

int weir_dependency(weir_call *public, size_t index, weir_result *result)
{
    const struct call *call = (const struct call *)public;
    const struct segment *segment = &call->worker->segment;
    if (index >= public->dependency_count)
        return error_set(WEIR_EINVAL, "the task has %zu dependencies, so none has the index %zu",
                         public->dependency_count, index);
    if (!find(call, index, result))
        return error_set(WEIR_ESTALE, "the result of the dependency has gone");
    return protect(segment, &result->data) && protect(segment, &result->stderr_data) ? 0
                                                                                     : WEIR_ESYSTEM;
}
