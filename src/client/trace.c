// Reading the workers' spans. They are written for as long as any handle has asked for them.
#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "client/handle.h"
#include "shm/spans.h"

#define LOOK_NS (500 * MICROSECOND_NS)

struct tracer {
    uint64_t cursors[WORKER_SLOTS_MAX];
    uint64_t lost;
    worker_id turn;
};

static int begin(weir_pool *pool)
{
    struct tracer *tracer = calloc(1, sizeof *tracer);
    if (!tracer)
        return error_system("cannot begin a trace");

    for (uint32_t worker = 0; worker < pool->connection.segment.control->workers.end; worker++)
        tracer->cursors[worker] = pool->connection.segment.shared->span_counts[worker].value;
    int error = connection_ask(&pool->connection, &(struct request){.kind = REQUEST_TRACE}, NULL,
                               NULL, NULL);
    if (error)
        free(tracer);
    else
        pool->tracer = tracer;
    return error;
}

static int gather(const struct segment *segment, struct tracer *tracer, weir_span *spans, int max)
{
    int count = 0;
    uint32_t end = MAX(segment->control->workers.end, 1);
    for (uint32_t tried = 0; tried < end && count < max; tried++) {
        worker_id worker = tracer->turn = (tracer->turn + 1) % end;
        for (struct span span; count < max && spans_read(segment, worker, &tracer->cursors[worker],
                                                         &span, &tracer->lost);
             count++) {
            spans[count] = (weir_span){
                .task = span.task,
                .submitted_ns = span.submitted_ns,
                .started_ns = span.started_ns,
                .ended_ns = span.ended_ns,
                .lost_before = tracer->lost,
                .worker_pid = span.pid,
                .status = span.status,
            };
            text_copy(spans[count].class_name, sizeof spans->class_name,
                      segment->control->classes.at[span.class % CLASSES_MAX].name);
            tracer->lost = 0;
        }
    }
    return count;
}

int weir_trace(weir_pool *pool, int64_t timeout_ns, weir_span *spans, size_t max)
{
    for (int64_t end_ns = time_after(clock_now_ns(), timeout_ns);;) {
        int result = pool_lock(pool);
        if (result)
            return result;
        result =
            (pool->tracer ? 0 : begin(pool))
                ?: gather(&pool->connection.segment, pool->tracer, spans, (int)MIN(max, INT_MAX));
        pool_unlock(pool);

        int64_t now_ns = clock_now_ns();
        result = result ?: connection_probe(&pool->connection, now_ns);
        if (result || max == 0 || now_ns >= end_ns)
            return result;

        struct timespec pause = clock_timespec(MIN(end_ns - now_ns, LOOK_NS));
        nanosleep(&pause, NULL);
    }
}
