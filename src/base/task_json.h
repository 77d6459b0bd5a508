// A row of `weir tasks --json`, which both the scheduler and the history write.
#pragma once

#include "base/json.h"

struct listed_task {
    uint64_t id;
    const char *state;
    const char *class_name;
    const char *work;
    const char *name;        // or ""
    const int32_t *priority; // NULL once it has finished
    const int32_t *code;     // NULL until then
    int attempt;
    bool is_detached;
    int64_t age_ns;
};

static inline json_t *json_of_task(const struct listed_task *task)
{
    return json_pack("{s:o, s:o, s:s, s:o, s:o, s:o, s:i, s:b, s:f, s:o}", "id", json_id(task->id),
                     "priority", task->priority ? json_integer(*task->priority) : json_null(),
                     "state", task->state, "class", json_text(task->class_name), "work",
                     json_text(task->work), "code",
                     task->code ? json_integer(*task->code) : json_null(), "attempt", task->attempt,
                     "detached", task->is_detached, "age_seconds", (double)task->age_ns / SECOND_NS,
                     "name", *task->name ? json_text(task->name) : json_null());
}
