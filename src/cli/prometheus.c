#include "cli/prometheus.h"

#include <string.h>

#include "base/macros.h"
#include "cli/fetch.h"

struct gauge {
    const char *name;
    const char *key; // in the report
    const char *help;
};

static FILE *out;

static void begin(const char *name, const char *type, const char *help)
{
    fprintf(out, "# HELP weir_%s %s\n# TYPE weir_%s %s\n", name, help, name, type);
}

// `label` may be NULL. `more` is any further label, ready to be written.
static void sample(const char *name, const char *label, const char *text, const char *more,
                   double value)
{
    fprintf(out, "weir_%s", name);
    if (label) {
        fprintf(out, "{%s=\"", label);
        for (; *text; text++)
            fprintf(out, strchr("\\\"\n", *text) ? "\\%c" : "%c", *text == '\n' ? 'n' : *text);
        fprintf(out, "\"%s}", more);
    }
    fprintf(out, " %.15g\n", value);
}

static void write_gauge(const char *name, const char *help, double value)
{
    begin(name, "gauge", help);
    sample(name, NULL, NULL, "", value);
}

static void write_resources(json_t *resources)
{
    static const struct gauge gauges[] = {
        {"resource_capacity", "total", "How much of each resource the pool has; memory in bytes."},
        {"resource_free", "free", "How much of it no task, actor or group holds."},
        {"resource_used", "used", "How much of the CPUs and the memory they really use."},
    };
    for (size_t i = 0; i < COUNT_OF(gauges); i++) {
        const char *name;
        const json_t *resource;
        begin(gauges[i].name, "gauge", gauges[i].help);
        json_object_foreach(resources, name, resource)
            if (json_object_get(resource, gauges[i].key))
                sample(gauges[i].name, "resource", name, "",
                       json_number_at(resource, gauges[i].key));
    }
}

static void write_classes(const json_t *classes)
{
    static const struct gauge gauges[] = {
        {"class_cap", "cap", "The lowest cap on each class that has one."},
        {"class_running", "running", "Tasks that are running in this pool."},
        {"class_queued", "queued", "Tasks that are waiting in this pool."},
        {"class_spilled", "spilled", "This pool's tasks that are on other nodes."},
    };
    for (size_t i = 0; i < COUNT_OF(gauges); i++) {
        size_t index;
        const json_t *class;
        begin(gauges[i].name, "gauge", gauges[i].help);
        json_array_foreach(classes, index, class)
            if (json_is_number(json_object_get(class, gauges[i].key)))
                sample(gauges[i].name, "class", json_string_at(class, "name"), "",
                       json_number_at(class, gauges[i].key));
    }
}

static void write_workers(const json_t *workers)
{
    static const char *const states[] = {"starting", "idle",    "running", "blocked",
                                         "paused",   "stopped", "ending"};
    begin("workers", "gauge", "Worker processes, by what they are doing.");
    for (size_t i = 0; i < COUNT_OF(states); i++) {
        size_t index;
        const json_t *worker;
        int count = 0;
        json_array_foreach(workers, index, worker)
            count += strcmp(json_string_at(worker, "state"), states[i]) == 0;
        sample("workers", "state", states[i], "", count);
    }
}

static void write_counters(json_t *counters)
{
    const char *key;
    const json_t *value;
    json_object_foreach(counters, key, value) {
        char name[64];
        char help[128];
        snprintf(name, sizeof name, "%s_total", key);
        snprintf(help, sizeof help, "Count of %s since the pool started.", key);
        for (char *underscore; (underscore = strchr(help, '_'));)
            *underscore = ' ';

        begin(name, "counter", help);
        sample(name, NULL, NULL, "", json_number_value(value));
    }
}

static void write_histograms(const json_t *metrics, const char *key, const char *help)
{
    static const char *const suffixes[] = {"", "_bucket", "_sum", "_count"};
    char names[COUNT_OF(suffixes)][64];
    for (size_t i = 0; i < COUNT_OF(suffixes); i++)
        snprintf(names[i], sizeof names[i], "task_%s_seconds%s", key, suffixes[i]);
    begin(names[0], "histogram", help);

    size_t index;
    const json_t *class;
    json_array_foreach(json_object_get(metrics, "classes"), index, class) {
        const char *name = json_string_at(class, "name");
        const json_t *histogram = json_object_get(class, key);
        double total = 0;

        size_t bucket;
        const json_t *count;
        json_array_foreach(json_object_get(histogram, "counts"), bucket, count) {
            char bound[64];
            const json_t *seconds =
                json_array_get(json_object_get(metrics, "bounds_seconds"), bucket);
            snprintf(bound, sizeof bound, seconds ? ",le=\"%.12g\"" : ",le=\"+Inf\"",
                     json_number_value(seconds));
            total += json_number_value(count);
            sample(names[1], "class", name, bound, total);
        }
        sample(names[2], "class", name, "", json_number_at(histogram, "sum_seconds"));
        sample(names[3], "class", name, "", total);
    }
}

static void write_usage(const json_t *classes)
{
    size_t index;
    const json_t *class;
    begin("class_cpu_seconds_total", "counter",
          "CPU time of each class's tasks, with their descendants.");
    json_array_foreach(classes, index, class)
        sample("class_cpu_seconds_total", "class", json_string_at(class, "name"), "",
               json_number_at(class, "cpu_seconds"));

    begin("class_peak_memory_bytes", "gauge", "The most memory that any one of them has had.");
    json_array_foreach(classes, index, class)
        if (json_number_at(class, "peak_memory") > 0)
            sample("class_peak_memory_bytes", "class", json_string_at(class, "name"), "",
                   json_number_at(class, "peak_memory"));
}

static void write_all(const json_t *status, const json_t *metrics, const json_t *nodes)
{
    const json_t *memory = json_object_get(status, "shared_memory");
    const json_t *cluster = json_object_get(status, "cluster");
    begin("info", "gauge", "The version of Weir that the pool runs.");
    sample("info", "version", json_string_at(status, "version"), "", 1);

    write_resources(json_object_get(status, "resources"));
    write_classes(json_object_get(status, "classes"));
    write_workers(json_object_get(status, "workers"));
    write_gauge("clients", "Connections to the pool.",
                (double)json_array_size(json_object_get(status, "clients")));
    write_gauge("shared_memory_used_bytes", "Memory that tasks and payloads hold.",
                json_number_at(memory, "used"));
    write_gauge("shared_memory_limit_bytes", "The most that they may.",
                json_number_at(memory, "total"));
    write_gauge("nodes", "Live nodes, this one included.", (double)json_array_size(nodes));
    if (json_is_object(cluster))
        write_gauge("broker_connected", "Whether the gateway has a broker.",
                    json_is_true(json_object_get(cluster, "connected")));
    write_counters(json_object_get(status, "counters"));

    write_histograms(metrics, "wait", "From a task's submission to its first start.");
    write_histograms(metrics, "run", "From the start of an attempt to its end.");
    write_usage(json_object_get(metrics, "classes"));

    const char *kind;
    const json_t *size;
    begin("jemalloc_bytes", "gauge", "The scheduler's heap, by jemalloc's statistics.");
    json_object_foreach(json_object_get(metrics, "heap"), kind, size)
        sample("jemalloc_bytes", "kind", kind, "", json_number_value(size));
}

int prometheus_write(weir_pool *pool, FILE *stream)
{
    struct snapshot snapshot;
    int error = fetch_snapshot(pool, &snapshot);

    out = stream;
    if (!error)
        write_all(snapshot.status, snapshot.metrics, snapshot.nodes);
    snapshot_free(&snapshot);
    return error;
}
