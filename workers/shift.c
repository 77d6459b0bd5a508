#include "workers/shift.h"

#include "base/fault.h"
#include "base/process.h"
#include "shm/channel.h"
#include "shm/doorbell.h"
#include "shm/lease.h"
#include "shm/seat.h"
#include "workers/stopwatch.h"

// After a run of tasks more are probably on their way. Taking each as it lands would pull the
// lane's cache line away from the submitter every time, so a few are left to gather.
#define GATHER_NS (8 * MICROSECOND_NS)

// Two workers take tasks this short from one lane more slowly than one does alone.
#define TINY_TASK_NS MICROSECOND_NS
#define GIVE_WAY_NS (40 * MICROSECOND_NS)

// How often a stream of them, alone in its channel, stops to look in the scheduler's lane.
enum { STREAM_TASKS_PER_TURN = 16 };

struct shift {
    struct worker *worker;
    const struct segment *segment;
    const struct runner *runner;
    struct rota *rota;
    struct channel *channel;
    struct stopwatch stopwatch;
    int post;
    unsigned run_length; // how many tasks it has run since it was last idle
    bool has_run_task;
    bool must_exit;
};

// ---- Being found --------------------------------------------------------------------------------

static void take_post(struct shift *shift)
{
    if (shift->post == POST_NONE)
        shift->post = channel_post_lookout(shift->channel, shift->worker->id, POST_FIRST);
}

static void leave_post(struct shift *shift)
{
    if (shift->post != POST_NONE)
        channel_leave_post(shift->channel, shift->worker->id, shift->post);
    shift->post = POST_NONE;
}

static void pause_for(struct shift *shift, int64_t duration_ns)
{
    patience_pause(&shift->worker->patience, shift->segment->books->spin_ns, duration_ns);
}

// From the second post, so that nobody wakes a sleeper and the other worker keeps looking.
RARE static void give_way(struct shift *shift)
{
    leave_post(shift);
    shift->post = channel_post_lookout(shift->channel, shift->worker->id, POST_SECOND);
    pause_for(shift, GIVE_WAY_NS);
}

// Submitters may have counted on this worker, which is about to be busy or gone.
static bool hand_over(struct shift *shift)
{
    leave_post(shift);

    bool more = rota_look(shift->rota);
    if (more)
        channel_alert(shift->segment, shift->rota->channel);
    return more;
}

// ---- Running tasks ------------------------------------------------------------------------------

static bool may_claim(const struct shift *shift)
{
    enum lease_urge urge = lease_load(shift->worker->seat).urge;
    return urge < LEASE_AFTER_TASK || (urge == LEASE_AFTER_TASK && !shift->has_run_task);
}

static bool had_tiny_task(const struct shift *shift)
{
    return shift->stopwatch.last_run_ns < TINY_TASK_NS;
}

// Returns whether another task was waiting when this one began.
static bool run_claimed(struct shift *shift, lane_id lane, weir_task id, union task_state state)
{
    struct worker *worker = shift->worker;
    bool more = hand_over(shift);
    if (more && had_tiny_task(shift))
        lane_fetch_ahead(shift->segment, shift->rota->front.head);

    struct call call;
    stopwatch_start(&shift->stopwatch, id, state);
    call_run(&call, worker, shift->runner, lane, id, state);
    shift->has_run_task = true;
    shift->run_length++;

    // If the task forked, and this is the child, the seat is not ours.
    if (worker->fork_depth != process_fork_depth()) {
        shift->must_exit = true;
        return false;
    }

    // The submitter may answer the result with another task at once, and should find a lookout.
    if (more)
        line_fetch(&shift->segment->board->lanes[shift->rota->lane].head);
    else
        take_post(shift);

    uint64_t quota = call.queue ? call.queue->terms.tasks_per_worker : 0;
    enum call_end end = call_finish(&call);
    if (end != CALL_LOST)
        stopwatch_finish(&shift->stopwatch, id, call.status);
    if (call.status != WEIR_DONE)
        rota_note_failure(shift->rota, id);
    shift->must_exit = end != CALL_OVER || (quota && worker->seat->tasks_run >= quota);
    return more;
}

// Tries for the task that the rota has found. Returns whether it has found the next one too.
static bool take_task(struct shift *shift)
{
    struct rota *rota = shift->rota;
    lane_id lane = rota->lane;
    weir_task id = rota->front.id;
    union task_state state = seat_claim(shift->segment, shift->worker->id, lane, &rota->front,
                                        stopwatch_read(&shift->stopwatch));

    bool is_stream = had_tiny_task(shift) && rota->lane_count == 1 && lane < QUEUES_MAX;
    if (!is_stream || shift->run_length % STREAM_TASKS_PER_TURN == 0)
        rota_end_turn(rota);

    if (state.phase != TASK_RUNNING) {
        if (is_stream)
            give_way(shift);
        return false;
    }

    if (lease_load(shift->worker->seat).state == LEASE_SEIZED) {
        shift->must_exit = !task_refer(shift->segment, id, state, false);
        return false;
    }
    return run_claimed(shift, lane, id, state) && rota_is_unmoved(rota);
}

// Runs tasks until there is none or the lease is to go back. `found` is whether the rota has just
// found one.
BUSY_PATH static void run_tasks(struct shift *shift, bool found)
{
    shift->run_length = 0;
    while (!shift->must_exit && may_claim(shift) && (found || rota_look(shift->rota)))
        found = take_task(shift);

    // Before the lease can be taken back, and its times added to its class.
    stopwatch_stop(&shift->stopwatch);
}

// ---- Waiting for more ---------------------------------------------------------------------------

static bool lost_lease(const struct shift *shift)
{
    return lease_load(shift->worker->seat).state != LEASE_IDLE;
}

static bool has_news(struct shift *shift)
{
    return lost_lease(shift) || rota_look(shift->rota);
}

static bool watch(struct shift *shift, struct spin *spin)
{
    while (shift->post != POST_NONE && spin_turn(spin)) {
        bool stands_by =
            shift->post != POST_FIRST && channel_post_is_manned(shift->channel, POST_FIRST);
        if (stands_by ? lost_lease(shift) : has_news(shift))
            return true;
    }
    return false;
}

// Whoever takes a sleeper off the list rings it afterwards. Listing after announcing ensures that
// the ring is heard, so that no worker sleeps unlisted.
static bool enlist_and_look(void *context)
{
    struct shift *shift = context;
    channel_list_sleeper(shift->channel, shift->worker->id);
    leave_post(shift);
    return has_news(shift);
}

// Returns whether the rota has just found a task.
static bool idle(struct shift *shift)
{
    take_post(shift);
    if (shift->run_length > 1)
        pause_for(shift, GATHER_NS);

    struct spin spin = spin_begin(&shift->worker->patience, shift->segment->books->spin_ns);
    bool awake = watch(shift, &spin);
    if (!awake) {
        worker_sleep(shift->worker, enlist_and_look, shift);
        channel_unlist_sleeper(shift->channel, shift->worker->id);
    }

    spin_end(&spin, !awake);
    return awake && !lost_lease(shift);
}

// An idle worker may lose its lease and be given another without waking in between, and the
// channel's number may have gone to another class meanwhile.
static bool begin(struct shift *shift, channel_id channel)
{
    enum lease_state state = lease_begin(shift->worker->seat, channel);
    if (state == LEASE_FRESH) {
        shift->stopwatch = stopwatch_for(shift->worker, channel);
        shift->has_run_task = false;
    }
    return state != LEASE_NONE;
}

bool shift_work(struct worker *worker, const struct runner *runner, channel_id channel)
{
    struct shift shift = {
        .worker = worker,
        .segment = &worker->segment,
        .runner = runner,
        .rota = &worker->rota,
        .channel = &worker->segment.board->channels[channel],
        .post = POST_NONE,
    };
    rota_begin(shift.rota, shift.segment, channel, worker->entry->is_actor);

    for (bool found = false; begin(&shift, channel); found = idle(&shift)) {
        doorbell_rouse(shift.segment);
        run_tasks(&shift, found);
        if (shift.must_exit) {
            leave_post(&shift);
            return false;
        }
        if (!lease_rest(worker->seat))
            break;
    }

    leave_post(&shift);
    if (lease_return(worker->seat))
        worker_call_scheduler(worker);
    else
        hand_over(&shift);
    return true;
}
