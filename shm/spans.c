#include "shm/spans.h"

#include "shm/task.h"

enum { SPAN_WORDS = sizeof(struct span) / sizeof(uint64_t) };

union span_words {
    struct span span;
    uint64_t words[SPAN_WORDS];
};

static void add(_Atomic uint64_t *counter, uint64_t amount)
{
    atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + amount,
                          memory_order_relaxed);
}

void histogram_add(struct histogram *histogram, int64_t duration_ns)
{
    int bucket = 0;
    if (duration_ns > histogram_bound_ns(0))
        bucket = MIN((65 - __builtin_clzll(((uint64_t)duration_ns - 1) / 1000)) / 2,
                     HISTOGRAM_BUCKETS - 1);
    add(&histogram->counts[bucket], 1);
    add(&histogram->sum_ns, MAX(duration_ns, 0));
}

static void add_gain(struct histogram *sum, const struct histogram *now,
                     const struct histogram *before)
{
    for (int bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++)
        add(&sum->counts[bucket], now->counts[bucket] - before->counts[bucket]);
    add(&sum->sum_ns, now->sum_ns - before->sum_ns);
}

void times_add_gain(struct times *sum, const struct times *now, const struct times *before)
{
    add_gain(&sum->waits, &now->waits, &before->waits);
    add_gain(&sum->runs, &now->runs, &before->runs);
    sum->cpu_ns += now->cpu_ns - before->cpu_ns;
    sum->peak_size = MAX(sum->peak_size, now->peak_size);
}

void spans_write(const struct segment *segment, worker_id worker, const struct span *span)
{
    _Atomic uint64_t *count = &segment->shared->span_counts[worker].value;
    uint64_t place = atomic_load_explicit(count, memory_order_relaxed);
    union span_words source = {*span};
    source.span.task = task_public_id(segment, span->task);

    // Release on each word: a reader that sees one also sees the count that preceded it.
    for (size_t i = 0; i < SPAN_WORDS; i++)
        atomic_store_explicit(&segment->shared->spans[worker][place % SPANS_KEPT][i],
                              source.words[i], memory_order_release);
    atomic_store_explicit(count, place + 1, memory_order_release);
}

bool spans_read(const struct segment *segment, worker_id worker, uint64_t *cursor,
                struct span *span, uint64_t *lost)
{
    const _Atomic uint64_t *count = &segment->shared->span_counts[worker].value;
    while (*cursor < atomic_load(count)) {
        union span_words copy;
        for (size_t i = 0; i < SPAN_WORDS; i++)
            copy.words[i] = atomic_load(&segment->shared->spans[worker][*cursor % SPANS_KEPT][i]);

        uint64_t ahead = atomic_load(count) - *cursor;
        uint64_t step = ahead < SPANS_KEPT ? 1 : ahead - SPANS_KEPT / 2;
        *cursor += step;
        *span = copy.span;
        if (ahead < SPANS_KEPT)
            return true;
        *lost += step;
    }
    return false;
}
