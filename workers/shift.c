#include "workers/shift.h"

#include "base/clock.h"
#include "base/fault.h"
#include "base/process.h"
#include "shm/channel.h"
#include "shm/doorbell.h"
#include "shm/lease.h"
#include "shm/seat.h"
#include "shm/spans.h"

// After a run of tasks more are probably on their way. Taking each as it lands would pull the
// lane's cache line away from the submitter every time, so a few are left to gather.
#define GATHER_NS (8 * MICROSECOND_NS)

// Two workers take tasks this short from one lane more slowly than one does alone.
#define TINY_TASK_NS MICROSECOND_NS
#define GIVE_WAY_NS (40 * MICROSECOND_NS)

enum { TINY_TASKS_PER_TURN = 16 }; // from one lane, where others get one

struct shift {
    struct worker *worker;
    const struct segment *segment;
    const struct runner *runner;
    channel_id channel_id;
    struct channel *channel;
    int post;
    bool has_run_task;
    bool had_tiny_task;
    unsigned run_length; // since it was last idle
    bool must_exit;
    bool is_actor;

    // The clients' lanes, as of this version of the channel.
    uint32_t version;
    unsigned lane_count;
    unsigned turn;
    lane_id *lanes;

    // What the last successful look found.
    lane_id lane;
    struct lane_front front;

    // The last task, until the clock is next read; its id is then 0.
    struct span span;
};

RARE static void list_lanes(struct shift *shift)
{
    const struct books *books = shift->segment->books;
    shift->version = books->channels.at[shift->channel_id].version;

    shift->lane_count = 0;
    for (uint32_t queue = 1, end = books->queues.end; queue < end; queue++)
        if (books->lane_channels[queue] == shift->channel_id)
            shift->lanes[shift->lane_count++] = queue;
}

static bool look_in(struct shift *shift, lane_id lane)
{
    // A garbled lane is left to the scheduler, which will find it so too.
    enum lane_sight sight;
    do {
        sight = lane_peek(shift->segment, lane, &shift->front);
    } while (sight == LANE_UNSURE &&
             (lane >= QUEUES_MAX || shift->segment->books->lane_channels[lane]));

    // The lane may have gone to another channel's queue since it was listed.
    shift->lane = lane;
    return sight == LANE_READY &&
           (lane >= QUEUES_MAX || shift->segment->books->lane_channels[lane] == shift->channel_id);
}

// The scheduler's lane takes its turn with the others. For an actor it always goes first, since a
// call that is retried must come before its caller's later ones.
static bool look(struct shift *shift)
{
    if (shift->version != shift->segment->books->channels.at[shift->channel_id].version)
        list_lanes(shift);

    if (shift->is_actor && look_in(shift, lane_of_channel(shift->channel_id)))
        return true;

    for (unsigned tried = 0; tried <= shift->lane_count; tried++, shift->turn++) {
        if (shift->turn > shift->lane_count)
            shift->turn = 0;
        if (look_in(shift, shift->turn ? shift->lanes[shift->turn - 1]
                                       : lane_of_channel(shift->channel_id)))
            return true;
    }
    return false;
}

static void take_post(struct shift *shift)
{
    if (shift->post == POST_NONE)
        shift->post = channel_post_lookout(shift->channel, shift->worker->id);
}

static void leave_post(struct shift *shift)
{
    if (shift->post != POST_NONE)
        channel_leave_post(shift->channel, shift->worker->id, shift->post);
    shift->post = POST_NONE;
}

// With a post, so that nobody wakes a sleeper meanwhile.
RARE static void stand_by(struct shift *shift, int64_t duration_ns)
{
    take_post(shift);
    patience_pause(&shift->worker->patience, shift->segment->books->spin_ns, duration_ns);
}

// Submitters may have counted on this worker, which is about to be busy or gone.
static bool hand_over(struct shift *shift)
{
    leave_post(shift);

    bool more = look(shift);
    if (more)
        channel_alert(shift->segment, shift->channel_id);
    return more;
}

static bool may_claim(const struct shift *shift)
{
    enum lease_urge urge = lease_load(shift->worker->seat).urge;
    return urge < LEASE_AFTER_TASK || (urge == LEASE_AFTER_TASK && !shift->has_run_task);
}

// In a run of tasks, one reading of the clock ends each and starts the next.
static int64_t end_span(struct shift *shift, int64_t now_ns)
{
    struct span *span = &shift->span;
    if (!span->task)
        return now_ns;

    span->ended_ns = now_ns;
    shift->had_tiny_task = now_ns - span->started_ns < TINY_TASK_NS;
    histogram_add(&shift->worker->seat->times.runs, now_ns - span->started_ns);
    if (atomic_load_explicit(&shift->segment->books->is_traced, memory_order_relaxed))
        spans_write(shift->segment, shift->worker->id, span);
    span->task = 0;
    return now_ns;
}

// Returns whether another task was waiting when this one began.
static bool run_claimed(struct shift *shift, lane_id lane, weir_task id, union task_state state)
{
    struct worker *worker = shift->worker;
    bool more = hand_over(shift);
    if (more && shift->had_tiny_task)
        lane_fetch_ahead(shift->segment, shift->front.head);

    struct span *span = &shift->span;
    span->submitted_ns = task_at(shift->segment, id)->submitted_ns;
    if (task_has_never_run(state))
        histogram_add(&worker->seat->times.waits, span->started_ns - span->submitted_ns);

    struct call call;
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
        line_fetch(&shift->segment->board->lanes[shift->lane].head);
    else
        take_post(shift);

    int task_limit = call.queue ? call.queue->terms.tasks_per_worker : 0;
    enum call_end end = call_finish(&call);
    span->status = call.status;
    span->task = end == CALL_LOST ? 0 : id;
    shift->must_exit =
        end != CALL_OVER || (task_limit && worker->seat->tasks_run >= (uint64_t)task_limit);
    return more;
}

// Runs tasks until there is none or the lease is to go back. `seen` is whether look() has just
// found one.
BUSY_PATH static void run_tasks(struct shift *shift, bool seen)
{
    for (; !shift->must_exit && may_claim(shift) && (seen || look(shift));) {
        lane_id lane = shift->lane;
        seen = false;
        weir_task id = shift->front.id;
        shift->span.started_ns = end_span(shift, clock_now_ns());
        union task_state state = seat_claim(shift->segment, shift->worker->id, lane, &shift->front,
                                            shift->span.started_ns);
        shift->turn += !shift->had_tiny_task || shift->run_length % TINY_TASKS_PER_TURN == 0;
        if (state.phase != TASK_RUNNING) {
            if (shift->had_tiny_task && shift->lane_count == 1)
                stand_by(shift, GIVE_WAY_NS);
            continue;
        }

        if (lease_load(shift->worker->seat).state == LEASE_SEIZED)
            shift->must_exit = !task_refer(shift->segment, id, state, false);
        else
            seen = run_claimed(shift, lane, id, state) && !shift->is_actor &&
                   lane_is_unmoved(shift->segment, shift->lane, &shift->front);
    }

    // Before the lease can be taken back, and its times added to its class.
    if (shift->span.task)
        end_span(shift, clock_now_ns());
}

static bool lost_lease(const struct shift *shift)
{
    return lease_load(shift->worker->seat).state != LEASE_IDLE;
}

static bool has_news(void *context)
{
    return lost_lease(context) || look(context);
}

static bool watch(struct shift *shift, struct spin *spin)
{
    take_post(shift);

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

// Returns whether a look() has just found a task.
static bool idle(struct shift *shift)
{
    if (shift->run_length > 1)
        stand_by(shift, GATHER_NS);

    struct spin spin = spin_begin(&shift->worker->patience, shift->segment->books->spin_ns);
    bool awake = watch(shift, &spin);
    if (!awake) {
        worker_sleep(shift->worker, enlist_and_look, shift);
        channel_unlist_sleeper(shift->channel, shift->worker->id);
    }

    spin_end(&spin, !awake);
    return awake && !lost_lease(shift);
}

bool shift_work(struct worker *worker, const struct runner *runner, channel_id channel)
{

    struct shift shift = {
        .worker = worker,
        .segment = &worker->segment,
        .runner = runner,
        .channel_id = channel,
        .channel = &worker->segment.board->channels[channel],
        .post = POST_NONE,
        .is_actor = worker->entry->is_actor,
        .lanes = worker->lanes,
        .turn = worker->turn,
        .span = {.pid = worker->entry->pid,
                 .class = worker->segment.books->channels.at[channel].key.class},
    };
    list_lanes(&shift);

    for (bool seen = false; lease_begin(worker->seat, channel); seen = idle(&shift)) {
        doorbell_rouse(shift.segment);
        shift.run_length = 0;
        run_tasks(&shift, seen);
        if (shift.must_exit) {
            leave_post(&shift);
            return false;
        }
        if (!lease_rest(worker->seat))
            break;
    }

    worker->turn = shift.turn;
    leave_post(&shift);
    if (lease_return(worker->seat))
        worker_call_scheduler(worker);
    else
        hand_over(&shift);
    return true;
}
