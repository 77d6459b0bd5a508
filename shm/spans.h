// What a worker records of each task: always its times, in two histograms in the worker slot; and
// while the pool is traced, a span in a ring. Each ring has one writer, its worker or
// after its death the scheduler, and any number of readers. The writer waits for nobody, so a
// reader believes a span only if the writer is still less than a lap ahead after the read.
#pragma once

#include "shm/segment.h"

// Bucket n ends at 4^n microseconds, and the last has no end.
static inline int64_t histogram_bound_ns(int bucket)
{
    return (int64_t)1000 << 2 * bucket;
}

// For the only writer.
void histogram_add(struct histogram *histogram, int64_t duration_ns);

// Adds what `now` has gained since `before`.
void times_add_gain(struct times *sum, const struct times *now, const struct times *before);

void spans_write(const struct segment *segment, worker_id worker, const struct span *span);

// Copies the span at `*cursor`, or the oldest that is left, and moves the cursor past it. Adds
// those that it skips to `*lost`. False if there is none yet.
bool spans_read(const struct segment *segment, worker_id worker, uint64_t *cursor,
                struct span *span, uint64_t *lost);
