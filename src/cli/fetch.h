// The pool's reports as JSON values, for `weir` and for the programs that it becomes.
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

// The reports that those who watch a pool need.
struct snapshot {
    json_t *status;
    json_t *metrics;
    json_t *nodes;
};

// The caller frees it with snapshot_free(), even if this fails.
static inline int fetch_snapshot(weir_pool *pool, struct snapshot *snapshot)
{
    *snapshot = (struct snapshot){0};
    int error = fetch_report(pool, "status", &snapshot->status);
    if (!error)
        error = fetch_report(pool, "nodes", &snapshot->nodes);
    if (!error)
        error = fetch_report(pool, "metrics", &snapshot->metrics);
    return error;
}

static inline void snapshot_free(struct snapshot *snapshot)
{
    json_decref(snapshot->status);
    json_decref(snapshot->metrics);
    json_decref(snapshot->nodes);
}
