#include "scheduler/report/metrics.h"

#include <stddef.h>
#include <stdio.h>

#include "scheduler/state/channels.h"
#include "scheduler/state/classes.h"
#include "scheduler/state/leases.h"
#include "scheduler/state/workers.h"
#include "shm/spans.h"

// jemalloc's. A build with a sanitizer has none.
__attribute__((weak)) int mallctl(const char *name, void *old, size_t *old_size, void *new,
                                  size_t new_size);

static json_t *report_heap(void)
{
    static const char *const names[] = {"allocated", "active", "metadata",
                                        "resident",  "mapped", "retained"};
    json_t *heap = json_object();
    if (!mallctl)
        return heap;

    // Its figures are as of the last change of epoch.
    mallctl("epoch", NULL, NULL, &(uint64_t){1}, sizeof(uint64_t));
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        char name[32];
        size_t value;
        snprintf(name, sizeof name, "stats.%s", names[i]);
        if (mallctl(name, &value, &(size_t){sizeof value}, NULL, 0) == 0)
            json_object_set_new(heap, names[i], json_integer((json_int_t)value));
    }
    return heap;
}

static json_t *report_histogram(const struct histogram *histogram)
{
    json_t *counts = json_array();
    for (int bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++)
        json_array_append_new(counts, json_integer((json_int_t)histogram->counts[bucket]));
    return json_pack("{s:o, s:f}", "counts", counts, "sum_seconds",
                     (double)histogram->sum_ns / SECOND_NS);
}

// With those of the leases that it has now.
static struct times times_of(class_id class)
{
    struct times times = classes_at(class)->times;
    FOR_EACH_WORKER(worker)
        if (channels_key(leases_channel(worker))->class == class)
            times_add_gain(&times, &workers_slot(worker)->times, &leases_at(worker)->counted);
    return times;
}

json_t *report_metrics(void)
{
    json_t *bounds = json_array();
    for (int bucket = 0; bucket < HISTOGRAM_BUCKETS - 1; bucket++)
        json_array_append_new(bounds, json_real((double)histogram_bound_ns(bucket) / SECOND_NS));

    json_t *classes = json_array();
    FOR_EACH_CLASS(class) {
        struct times times = times_of(class);
        json_array_append_new(
            classes,
            json_pack("{s:s, s:o, s:o, s:f, s:o}", "name", classes_at(class)->name, "wait",
                      report_histogram(&times.waits), "run", report_histogram(&times.runs),
                      "cpu_seconds", (double)times.cpu_ns / SECOND_NS, "peak_memory",
                      times.peak_size ? json_integer((json_int_t)times.peak_size) : json_null()));
    }
    return json_pack("{s:o, s:o, s:o}", "bounds_seconds", bounds, "classes", classes, "heap",
                     report_heap());
}
