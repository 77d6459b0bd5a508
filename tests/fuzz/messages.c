// Fuzzes the decoders of what one process sends another.
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "shm/preamble.h"
#include "shm/runtime_env.h"
#include "shm/wire.h"

static void check_request(const uint8_t *data, size_t size)
{
    // The input is repeated, so that a short one reaches the later fields too.
    struct request request;
    for (size_t i = 0; i < sizeof request; i++)
        ((uint8_t *)&request)[i] = size ? data[i % size] : 0;
    request.version = LAYOUT_VERSION;

    if (wire_check_request(&request, sizeof request) == 0)
        assert(request.kind < REQUEST_KINDS && strlen(request.name) < sizeof request.name &&
               strlen(request.needs) < sizeof request.needs);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_request(data, size);

    char *bytes = calloc(size + 1, 1);
    memcpy(bytes, data, size);
    struct runtime_env runtime_env;
    runtime_env_decode(bytes, size, &runtime_env);

    size_t length = 0;
    char **words = preamble_command(runtime_env.program, data, size);
    for (char **word = words; word && *word; word++)
        length += strlen(*word);
    assert(length <= 2 * size);

    preamble_name(data, size, (char[TASK_NAME_SIZE]){""});
    for (size_t i = preamble_dependency_count(data, size); i > 0; i--)
        preamble_dependency(data, i - 1);

    free(words);
    runtime_env_free(&runtime_env);
    return 0;
}
