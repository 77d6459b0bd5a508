#include "workers/run_loop.h"

#include "base/fault.h"
#include "base/process.h"
#include "shm/channel.h"
#include "shm/doorbell.h"
#include "shm/lease.h"
#include "shm/worker_slot.h"
#include "workers/stopwatch.h"

// After a run of tasks more are probably on their way. Taking each as it lands would pull the
// lane's cache line away from the submitter every time, so a few are left to gather.
#define GATHER_NS (8 * MICROSECOND_NS)

// Two workers take tasks this short from one lane more slowly than one does alone.
#define TINY_TASK_NS MICROSECOND_NS
#define GIVE_WAY_NS (40 * MICROSECOND_NS)

// How often a stream of them, alone in its channel, stops to look in the scheduler's lane.
enum { STREAM_TASKS_PER_TURN = 16 };

struct run_loop {
    struct worker *worker;
    const struct segment *segment;
    const struct runner *runner;
    struct lane_cursor *cursor;
    struct channel *channel;
    struct stopwatch stopwatch;
    int place;
    unsigned run_length; // how many tasks it has run since it was last idle
    bool has_run_task;
    bool must_exit;
};

// ---- Being found --------------------------------------------------------------------------------

static void start_spinning(struct run_loop *loop)
{
    if (loop->place == SPINNER_NONE)
        loop->place = channel_add_spinner(loop->channel, loop->worker->id, SPINNER_FIRST);
}

static void stop_spinning(struct run_loop *loop)
{
    if (loop->place != SPINNER_NONE)
        channel_remove_spinner(loop->channel, loop->worker->id, loop->place);
    loop->place = SPINNER_NONE;
}

static void pause_for(struct run_loop *loop, int64_t duration_ns)
{
    backoff_pause(&loop->worker->backoff, loop->segment->control->spin_ns, duration_ns);
}

// From the second place, so that nobody wakes a sleeper and the other worker keeps looking.
RARE static void give_way(struct run_loop *loop)
{
    stop_spinning(loop);
    loop->place = channel_add_spinner(loop->channel, loop->worker->id, SPINNER_SECOND);
    pause_for(loop, GIVE_WAY_NS);
}

// Submitters may have counted on this worker, which is about to be busy or gone.
static bool hand_over(struct run_loop *loop)
{
    stop_spinning(loop);

    bool more = lane_cursor_look(loop->cursor);
    if (more)
        channel_alert(loop->segment, loop->cursor->channel);
    return more;
}

// ---- Running tasks ------------------------------------------------------------------------------

static bool may_claim(const struct run_loop *loop)
{
    enum recall recall = lease_load(loop->worker->slot).recall;
    return recall < RECALL_AFTER_TASK || (recall == RECALL_AFTER_TASK && !loop->has_run_task);
}

static bool had_tiny_task(const struct run_loop *loop)
{
    return loop->stopwatch.last_run_ns < TINY_TASK_NS;
}

RARE static void note_failure(struct run_loop *loop, weir_task id, weir_status status)
{
    if (status == CALL_UNBEGUN)
        stopwatch_finish(&loop->stopwatch, 0, status);
    else
        lane_cursor_note_failure(loop->cursor, id);
}

// Returns whether another task was waiting when this one began.
static bool run_claimed(struct run_loop *loop, lane_id lane, weir_task id, union task_state state)
{
    struct worker *worker = loop->worker;
    bool more = hand_over(loop);
    if (more && had_tiny_task(loop))
        lane_fetch_ahead(loop->segment, loop->cursor->front.head);

    struct call call;
    stopwatch_start(&loop->stopwatch, id, state);
    call_run(&call, worker, loop->runner, lane, id, state);
    loop->has_run_task = true;
    loop->run_length++;

    // If the task forked, and this is the child, the worker slot is not ours.
    if (worker->fork_depth != process_fork_depth()) {
        loop->must_exit = true;
        return false;
    }

    // The submitter may answer the result with another task at once, and should find a spinner.
    if (more)
        line_fetch(&loop->segment->shared->lanes[loop->cursor->lane].head);
    else
        start_spinning(loop);

    uint64_t quota = call.queue->terms.tasks_per_worker;
    enum call_end end = call_finish(&call);
    if (end != CALL_LOST)
        stopwatch_finish(&loop->stopwatch, id, call.status);
    if (call.status != WEIR_DONE)
        note_failure(loop, id, call.status);
    loop->must_exit = end != CALL_OVER || (quota && worker->slot->tasks_run >= quota);
    return more;
}

// Tries for the task that the cursor has found. Returns whether it has found the next one too.
static bool take_task(struct run_loop *loop)
{
    struct lane_cursor *cursor = loop->cursor;
    lane_id lane = cursor->lane;
    weir_task id = cursor->front.id;
    union task_state state = worker_slot_claim(loop->segment, loop->worker->id, lane,
                                               &cursor->front, stopwatch_read(&loop->stopwatch));

    bool is_stream = had_tiny_task(loop) && cursor->lane_count == 1 && lane < QUEUES_MAX;
    if (!is_stream || loop->run_length % STREAM_TASKS_PER_TURN == 0)
        lane_cursor_end_turn(cursor);

    if (state.phase != TASK_RUNNING) {
        if (is_stream)
            give_way(loop);
        return false;
    }

    if (lease_load(loop->worker->slot).state == LEASE_SEIZED) {
        loop->must_exit = !call_hand_back(loop->worker, id, state);
        return false;
    }
    return run_claimed(loop, lane, id, state) && lane_cursor_is_unmoved(cursor);
}

// Runs tasks until there is none or the lease is to go back. `found` is whether the cursor has just
// found one.
BUSY_PATH static void run_tasks(struct run_loop *loop, bool found)
{
    loop->run_length = 0;
    while (!loop->must_exit && may_claim(loop) && (found || lane_cursor_look(loop->cursor)))
        found = take_task(loop);

    // Before the lease can be taken back, and its times added to its class.
    stopwatch_stop(&loop->stopwatch);
}

// ---- Waiting for more ---------------------------------------------------------------------------

static bool lost_lease(const struct run_loop *loop)
{
    return lease_load(loop->worker->slot).state != LEASE_IDLE;
}

static bool has_news(struct run_loop *loop)
{
    return lost_lease(loop) || lane_cursor_look(loop->cursor);
}

static bool watch(struct run_loop *loop, struct spin *spin)
{
    while (loop->place != SPINNER_NONE && spin_turn(spin)) {
        bool stands_by =
            loop->place != SPINNER_FIRST && channel_place_is_taken(loop->channel, SPINNER_FIRST);
        if (stands_by ? lost_lease(loop) : has_news(loop))
            return true;
    }
    return false;
}

// Whoever takes a sleeper off the list notifies it afterwards. Listing after announcing ensures
// that the notification is seen, so that no worker sleeps unlisted.
static bool enlist_and_look(void *context)
{
    struct run_loop *loop = context;
    channel_list_sleeper(loop->channel, loop->worker->id);
    stop_spinning(loop);
    return has_news(loop);
}

// Returns whether the cursor has just found a task.
static bool idle(struct run_loop *loop)
{
    start_spinning(loop);
    if (loop->run_length > 1)
        pause_for(loop, GATHER_NS);

    struct spin spin = spin_begin(&loop->worker->backoff, loop->segment->control->spin_ns);
    bool awake = watch(loop, &spin);
    if (!awake) {
        worker_sleep(loop->worker, enlist_and_look, loop);
        channel_unlist_sleeper(loop->channel, loop->worker->id);
    }

    spin_end(&spin, !awake);
    return awake && !lost_lease(loop);
}

// An idle worker may lose its lease and be given another without waking in between, and the
// channel's number may have gone to another class meanwhile.
static bool begin(struct run_loop *loop, channel_id channel)
{
    enum lease_state state = lease_begin(loop->worker->slot, channel);
    if (state == LEASE_FRESH) {
        loop->stopwatch = stopwatch_for(loop->worker, channel);
        loop->has_run_task = false;
    }
    return state != LEASE_NONE;
}

bool run_loop_serve(struct worker *worker, const struct runner *runner, channel_id channel)
{
    struct run_loop loop = {
        .worker = worker,
        .segment = &worker->segment,
        .runner = runner,
        .cursor = &worker->cursor,
        .channel = &worker->segment.shared->channels[channel],
        .place = SPINNER_NONE,
    };
    lane_cursor_begin(loop.cursor, loop.segment, channel, worker->lease->is_actor);

    for (bool found = false; begin(&loop, channel); found = idle(&loop)) {
        doorbell_ring_if_dormant(loop.segment);
        run_tasks(&loop, found);
        if (loop.must_exit || worker->is_spent) {
            stop_spinning(&loop);
            return false;
        }
        if (!lease_rest(worker->slot))
            break;
    }

    stop_spinning(&loop);
    if (lease_return(worker->slot))
        worker_call_scheduler(worker);
    else
        hand_over(&loop);
    return true;
}
