#include "cli/top/history.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/macros.h"

enum { BUCKETS_MAX = 64 };

struct counts {
    double waits[BUCKETS_MAX];
    double runs[BUCKETS_MAX];
};

struct class
{
    char *name;
    struct counts counts;
    struct history history;
};

static struct class *classes;
static size_t class_count;
static struct history all;

static struct class *find(const char *name)
{
    for (size_t i = 0; i < class_count; i++)
        if (strcmp(classes[i].name, name) == 0)
            return &classes[i];
    return NULL;
}

const struct history *history_of(const char *class_name)
{
    static const struct history none;
    if (!class_name)
        return &all;

    const struct class *class = find(class_name);
    return class ? &class->history : &none;
}

static double sum_of(const double counts[BUCKETS_MAX])
{
    double sum = 0;
    for (int bucket = 0; bucket < BUCKETS_MAX; bucket++)
        sum += counts[bucket];
    return sum;
}

// Each bucket ends at four times the last one's end; within it, this goes by the logarithm.
static double median_of(const double counts[BUCKETS_MAX], double first_bound)
{
    double left = sum_of(counts) / 2;
    for (int bucket = 0; bucket < BUCKETS_MAX && left > 0; bucket++) {
        if (counts[bucket] >= left)
            return first_bound * pow(4, bucket - 1 + left / counts[bucket]);
        left -= counts[bucket];
    }
    return 0;
}

static void push(double values[HISTORY_LENGTH], double value)
{
    memmove(values, values + 1, (HISTORY_LENGTH - 1) * sizeof value);
    values[HISTORY_LENGTH - 1] = value;
}

static void extend(struct history *history, const struct counts *gain, double seconds,
                   double first_bound)
{
    push(history->per_second, sum_of(gain->runs) / seconds);
    push(history->wait_seconds, median_of(gain->waits, first_bound));
    push(history->run_seconds, median_of(gain->runs, first_bound));
}

// Brings `known` up to date, and adds what it gained to the other two.
static void read_counts(const json_t *histogram, double *known, double *gain, double *total_gain)
{
    const json_t *counts = json_object_get(histogram, "counts");
    for (size_t bucket = 0; bucket < MIN(json_array_size(counts), BUCKETS_MAX); bucket++) {
        double count = json_number_value(json_array_get(counts, bucket));
        gain[bucket] = MAX(count - known[bucket], 0);
        total_gain[bucket] += gain[bucket];
        known[bucket] = count;
    }
}

void history_add(json_t *metrics)
{
    static int64_t last_ns;
    int64_t now_ns = clock_now_ns();
    double seconds = last_ns ? (double)(now_ns - last_ns) / SECOND_NS : 0;
    double first_bound =
        json_number_value(json_array_get(json_object_get(metrics, "bounds_seconds"), 0));
    last_ns = now_ns;

    const json_t *reported = json_object_get(metrics, "classes");
    struct class *fresh = calloc(json_array_size(reported) + 1, sizeof *fresh);
    struct counts total_gain = {0};
    if (!fresh)
        abort();

    size_t index;
    const json_t *item;
    json_array_foreach(reported, index, item) {
        struct counts gain = {0};
        struct class *class = &fresh[index];
        const char *name = json_string_at(item, "name");
        const struct class *known = find(name);
        if (known)
            *class = *known;
        class->name = strdup(name);
        read_counts(json_object_get(item, "wait"), class->counts.waits, gain.waits,
                    total_gain.waits);
        read_counts(json_object_get(item, "run"), class->counts.runs, gain.runs, total_gain.runs);
        if (seconds > 0)
            extend(&class->history, &gain, seconds, first_bound);
    }
    if (seconds > 0)
        extend(&all, &total_gain, seconds, first_bound);

    while (class_count > 0)
        free(classes[--class_count].name);
    free(classes);
    classes = fresh;
    class_count = json_array_size(reported);
}
