#include "workers/stopwatch.h"

#include "base/clock.h"
#include "shm/spans.h"

struct stopwatch stopwatch_for(const struct worker *worker, channel_id channel)
{
    class_id class = worker->segment.control->channels.at[channel].key.class;
    return (struct stopwatch){worker, {.pid = worker->process->pid, .class = class}, NEVER_NS};
}

static void record(struct stopwatch *stopwatch, int64_t now_ns)
{
    const struct worker *worker = stopwatch->worker;
    struct span *span = &stopwatch->span;
    span->ended_ns = now_ns;
    stopwatch->last_run_ns = now_ns - span->started_ns;

    histogram_add(&worker->slot->times.runs, stopwatch->last_run_ns);
    if (atomic_load_explicit(&worker->segment.control->is_traced, memory_order_relaxed))
        spans_write(&worker->segment, worker->id, span);
    span->task = 0;
}

int64_t stopwatch_read(struct stopwatch *stopwatch)
{
    int64_t now_ns = clock_now_ns();
    if (stopwatch->span.task)
        record(stopwatch, now_ns);

    stopwatch->span.started_ns = now_ns;
    return now_ns;
}

void stopwatch_start(struct stopwatch *stopwatch, weir_task id, union task_state state)
{
    const struct worker *worker = stopwatch->worker;
    struct span *span = &stopwatch->span;
    span->submitted_ns = task_at(&worker->segment, id)->submitted_ns;
    if (task_has_never_run(state))
        histogram_add(&worker->slot->times.waits, span->started_ns - span->submitted_ns);
}

void stopwatch_finish(struct stopwatch *stopwatch, weir_task id, weir_status status)
{
    stopwatch->span.task = id;
    stopwatch->span.status = status;
}

void stopwatch_stop(struct stopwatch *stopwatch)
{
    if (stopwatch->span.task)
        stopwatch_read(stopwatch);
}
