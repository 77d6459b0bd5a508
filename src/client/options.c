#include "client/options.h"

#include <assert.h>
#include <string.h>

#include "base/error.h"

// Padding at the end would be garbage where a later version has a field.
#define ENDS_WITH(type, field) \
    static_assert(sizeof(type) == offsetof(type, field) + sizeof((type){0}.field), #type)
ENDS_WITH(weir_pool_options, settings);
ENDS_WITH(weir_queue_options, tasks_per_worker);
ENDS_WITH(weir_task_options, arguments);

enum { OPTIONS_SIZE_MAX = 4096 };

int options_read(void *options, size_t size, const void *given, const char *type_name)
{
    memset(options, 0, size);
    if (!given)
        return 0;

    size_t given_size = *(const size_t *)given;
    if (given_size < sizeof given_size || given_size > OPTIONS_SIZE_MAX)
        return error_set(WEIR_EINVAL, "%s.size is %zu; set it to sizeof(%s)", type_name, given_size,
                         type_name);

    for (size_t i = size; i < given_size; i++)
        if (((const char *)given)[i])
            return error_set(WEIR_EINVAL, "%s sets an option that Weir " WEIR_VERSION " lacks",
                             type_name);

    memcpy(options, given, MIN(size, given_size));
    return 0;
}
