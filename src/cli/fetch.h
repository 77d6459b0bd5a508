#pragma once

#include <stdlib.h>

#include <weir.h>

#include "base/json.h"

// weir_report(), parsed. The caller frees it with json_decref().
static inline int fetch_report(weir_pool *pool, const char *subject, json_t **report)
{
    char *text;
    int error = weir_report(pool, subject, &text);
    *report = error ? NULL : json_loads(text, 0, NULL);
    free(text);
    return error;
}
