#include "gateway/outbound/spill.h"

#include "gateway/core/gateway.h"
#include "gateway/outbound/actors.h"
#include "gateway/outbound/destinations.h"
#include "gateway/outbound/groups.h"
#include "gateway/outbound/tasks.h"
#include "shm/channel.h"
#include "shm/gateway_slot.h"
#include "shm/worker_slot.h"

#define SAMPLE_NS (2 * MILLISECOND_NS)
#define PAUSE_MIN_NS MILLISECOND_NS
#define PAUSE_MAX_NS (16 * MILLISECOND_NS)

// Batches of this size leave while the next is gathered, so that both ends and the broker work at
// once.
enum { TASKS_PER_ROUND = 128, TASKS_PER_TURN = 32, SKIPS_MAX = 256 };

void spill_measure_paces(struct outbound_channel *const *outbound_channels)
{
    static struct {
        uint64_t tasks_run;
        double tasks_per_ns;
    } samples[WORKER_SLOTS_MAX];
    static int64_t sampled_ns;

    for (uint32_t channel = 0; channel < control->channels.end; channel++)
        if (outbound_channels[channel])
            outbound_channels[channel]->pace = (struct pace){0};

    bool samples_now = now_ns - sampled_ns >= SAMPLE_NS;
    FOR_EACH_LIVE(worker, control->workers) {
        const struct worker_slot *slot = &segment->shared->worker_slots[worker];
        if (samples_now) {
            uint64_t count = slot->tasks_run;
            samples[worker].tasks_per_ns = (double)(count - MIN(samples[worker].tasks_run, count)) /
                                           (double)(now_ns - sampled_ns);
            samples[worker].tasks_run = count;
        }

        struct outbound_channel *outbound_channel =
            outbound_channels[control_worker_channel(control, worker)];
        if (!outbound_channel)
            continue;
        bool is_busy =
            worker_slot_task(segment, worker) || control_worker_is_ending(control, worker);
        pace_add(&outbound_channel->pace, is_busy ? now_ns - slot->started_ns : NEVER_NS,
                 samples[worker].tasks_per_ns);
    }
    if (samples_now)
        sampled_ns = now_ns;
}

// ---- Sending ------------------------------------------------------------------------------------

// One round's work on one outbound channel.
struct pass {
    struct outbound_channel *outbound_channel;
    struct home home; // if it is an actor's, or in a bundle
    uint64_t budget;  // how many more tasks it may send
    int leeway;
    unsigned lane_count;
    lane_id lanes[1 + QUEUES_MAX]; // the scheduler's comes first
    lane_id lane;
};

static bool is_capped(const struct outbound_channel *outbound_channel)
{
    return control->classes.at[outbound_channel->key.class].client_cap != WEIR_NO_CAP;
}

// An actor keeps its one permit. Those for tasks go back as the tasks do, and the scheduler then
// has the first use of them.
static void return_permits(struct outbound_channel *outbound_channel)
{
    uint32_t needed = is_capped(outbound_channel) ? outbound_channel->outbound_task_count : 0;
    if (!channel_actor(&outbound_channel->key) && outbound_channel->permits != needed) {
        outbound_channel_set_quota(outbound_channel, needed, needed);
        outbound_channel->permits_after_ns = 0;
    }
}

// The cap is read after the task has been seen, so it is no older than the task's queue.
static bool has_permit(struct pass *pass)
{
    struct outbound_channel *outbound_channel = pass->outbound_channel;
    if (channel_actor(&outbound_channel->key) || !is_capped(outbound_channel) ||
        outbound_channel->outbound_task_count < outbound_channel->permits)
        return true;

    if (now_ns >= outbound_channel->permits_after_ns)
        outbound_channel_set_quota(outbound_channel,
                                   outbound_channel->outbound_task_count +
                                       MIN(pass->budget, TASKS_PER_TURN),
                                   outbound_channel->outbound_task_count);
    if (outbound_channel->outbound_task_count < outbound_channel->permits)
        return true;

    if (now_ns >= outbound_channel->permits_after_ns)
        outbound_channel->permits_after_ns = now_ns + PAUSE_MAX_NS;
    gateway_wake_by(outbound_channel->permits_after_ns);
    return false;
}

enum attempt { SENT, NO_ROOM, NOT_THIS_ONE };

static enum attempt try_task(struct pass *pass, weir_task id)
{
    struct outbound_channel *outbound_channel = pass->outbound_channel;
    const struct task *task = task_at(segment, id);
    queue_id queue = pass->lane < QUEUES_MAX ? pass->lane : task->queue % QUEUES_MAX;
    if (task->input_size > SPILL_SIZE_MAX && outbound_channel_can_stay(outbound_channel))
        return NOT_THIS_ONE;

    struct destination destination =
        pass->home.peer ? destinations_at_home(outbound_channel, queue, pass->home)
                        : destinations_choose(outbound_channel, queue, pass->leeway);
    if (!destination.route)
        return destination.is_refused ? NOT_THIS_ONE : NO_ROOM;
    if (!outbound_tasks_have_room() || (!destination.is_hopeless && !has_permit(pass)))
        return NO_ROOM;

    outbound_tasks_start(destination.route, pass->lane, id, destination.waits);
    outbound_channel->served_ns = now_ns;
    pass->budget--;
    return SENT;
}

static bool try_further_back(weir_task id, void *context)
{
    struct pass *pass = context;
    return try_task(pass, id) != NO_ROOM && pass->budget > 0;
}

// Returns whether the lane may have more to send at once.
static bool take_turn(struct pass *pass, lane_id lane)
{
    pass->lane = lane;
    for (int sent = 0; sent < TASKS_PER_TURN && pass->budget > 0; sent++) {
        struct lane_front front;
        enum lane_sight sight = lane_peek(segment, lane, &front);
        if (sight != LANE_READY)
            return sight == LANE_UNSURE;

        // In the scheduler's lane the queues are mixed, and one must not hold up the others.
        enum attempt attempt = try_task(pass, front.id);
        if (attempt == NOT_THIS_ONE && lane >= QUEUES_MAX &&
            !channel_actor(&pass->outbound_channel->key))
            lane_walk(segment, lane, SKIPS_MAX, try_further_back, pass);
        if (attempt != SENT)
            return false;
    }
    return true;
}

static void send_tasks(struct pass *pass)
{
    // An actor's calls that have come back go before their callers' later ones.
    struct outbound_channel *outbound_channel = pass->outbound_channel;
    while (channel_actor(&outbound_channel->key) && pass->budget > 0 &&
           take_turn(pass, pass->lanes[0]))
        continue;
    if (channel_actor(&outbound_channel->key) &&
        lane_peek(segment, pass->lanes[0], &(struct lane_front){0}) != LANE_EMPTY)
        return;

    unsigned first = outbound_channel->turn;
    for (bool more = true; more && pass->budget > 0;) {
        more = false;
        for (unsigned i = 0; i < pass->lane_count; i++) {
            uint64_t budget = pass->budget;
            more |= take_turn(pass, pass->lanes[(first + i) % pass->lane_count]);
            if (pass->budget < budget)
                outbound_channel->turn = (first + i + 1) % pass->lane_count;
        }
    }
}

// ---- Deciding -----------------------------------------------------------------------------------

// Lists the channel's lanes, and returns how many tasks wait in them.
static uint64_t measure(struct pass *pass)
{
    channel_id channel = pass->outbound_channel->channel;
    pass->lanes[0] = lane_of_channel(channel);
    pass->lane_count = 1;
    for (uint32_t queue = 1, end = control->queues.end; queue < end; queue++)
        if (control->queues.lane_channels[queue] == channel)
            pass->lanes[pass->lane_count++] = queue;

    uint64_t backlog = 0;
    for (unsigned i = 0; i < pass->lane_count; i++) {
        uint64_t depth;
        lane_measure(segment, pass->lanes[i], &(struct lane_front){0}, &depth);
        backlog += depth;
    }
    return backlog;
}

// Returns whether there is anywhere to send to, and how long the shortest trip is.
static bool find_destinations(struct pass *pass, int64_t *trip_ns)
{
    const struct outbound_channel *outbound_channel = pass->outbound_channel;
    pass->home = channel_actor(&outbound_channel->key) ? actors_home(outbound_channel)
                                                       : groups_home(outbound_channel);
    *trip_ns = 0;
    if (!outbound_channel_obstacle(outbound_channel) || channel_actor(&outbound_channel->key) ||
        channel_group(&outbound_channel->key))
        return pass->home.peer != NULL;

    *trip_ns = NEVER_NS;
    FOR_EACH_PEER(peer)
        if (peer_is_open(peer) && (peer != self || outbound_channel_allows(outbound_channel, self)))
            *trip_ns = MIN(*trip_ns, peer->trip_ns);
    return *trip_ns != NEVER_NS;
}

static void set_watch(struct pass *pass, bool watches)
{
    struct outbound_channel *outbound_channel = pass->outbound_channel;
    bool changes = outbound_channel->watches != watches;
    outbound_channel->watches = watches;
    gateway_slot_watch(segment, outbound_channel->channel, watches);
    if (!changes || measure(pass) == 0)
        return;

    if (watches)
        gateway_wake_by(now_ns);
    else
        channel_alert(segment, outbound_channel->channel);
}

// A stream of short tasks that is served here would ring without end, so it is looked at now and
// then instead. What finds no room waits for a result or a heartbeat.
static void plan_next_pass(struct pass *pass, uint64_t kept, uint64_t surplus, uint64_t left)
{
    struct outbound_channel *outbound_channel = pass->outbound_channel;
    bool is_brisk = kept > (uint64_t)outbound_channel->pace.idle;
    bool found_room = pass->budget == 0;
    set_watch(pass, !is_brisk && (left == 0 || (kept == 0 && found_room)));

    bool pauses = found_room && surplus <= TASKS_PER_ROUND && kept > 0 && (is_brisk || left > 0);
    if (pauses && surplus == 0)
        outbound_channel->pause_ns =
            MIN(MAX(2 * outbound_channel->pause_ns, PAUSE_MIN_NS), PAUSE_MAX_NS);
    else
        outbound_channel->pause_ns = PAUSE_MIN_NS;

    if (pauses)
        gateway_wake_by(now_ns + outbound_channel->pause_ns);
    else if (found_room && left > 0)
        gateway_wake_by(now_ns);
}

bool spill_step(struct outbound_channel *outbound_channel, bool reviews, bool outranked)
{
    static struct pass pass;
    pass.outbound_channel = outbound_channel;
    return_permits(outbound_channel);

    int64_t trip_ns;
    if (!find_destinations(&pass, &trip_ns)) {
        set_watch(&pass, false);
        if (reviews && !outbound_channel_obstacle(outbound_channel))
            destinations_recall(outbound_channel, false);
        return false;
    }

    uint64_t backlog = measure(&pass);
    uint64_t kept = pace_keeps(&outbound_channel->pace, trip_ns);
    uint64_t surplus = backlog - MIN(kept, backlog);
    pass.budget = MIN(surplus, TASKS_PER_ROUND);

    // The last tasks are better left for whichever node is free first.
    bool may_follow =
        !is_capped(outbound_channel) && surplus > outbound_channel->outbound_task_count;
    pass.leeway = outranked ? 0 : MAY_WAIT | (may_follow ? MAY_FOLLOW : 0);
    send_tasks(&pass);
    return_permits(outbound_channel);

    uint64_t left = surplus > 0 ? measure(&pass) : backlog;
    plan_next_pass(&pass, kept, surplus, left);
    if (outranked || (reviews && left == 0))
        destinations_recall(outbound_channel, outranked);
    return left > 0 && outbound_channel->outbound_task_count > 0 &&
           !channel_actor(&outbound_channel->key) && !channel_group(&outbound_channel->key);
}
