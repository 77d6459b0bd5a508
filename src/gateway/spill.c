#include "gateway/spill.h"

#include "gateway/actors.h"
#include "gateway/destinations.h"
#include "gateway/flights.h"
#include "gateway/gateway.h"
#include "gateway/groups.h"
#include "shm/channel.h"
#include "shm/gateway_slot.h"
#include "shm/worker_slot.h"

#define SAMPLE_NS (2 * MILLISECOND_NS)
#define PAUSE_MIN_NS MILLISECOND_NS
#define PAUSE_MAX_NS (16 * MILLISECOND_NS)

// Batches of this size leave while the next is gathered, so that both ends and the broker work at
// once.
enum { TASKS_PER_ROUND = 128, TASKS_PER_TURN = 32, SKIPS_MAX = 256 };

void spill_measure_paces(struct outlet *const *outlets)
{
    static struct {
        uint64_t tasks_run;
        double tasks_per_ns;
    } samples[WORKER_SLOTS_MAX];
    static int64_t sampled_ns;

    for (uint32_t channel = 0; channel < control->channels.end; channel++)
        if (outlets[channel])
            outlets[channel]->pace = (struct pace){0};

    bool samples_now = now_ns - sampled_ns >= SAMPLE_NS;
    FOR_EACH_LIVE(worker, control->workers) {
        const struct worker_slot *slot = &segment->shared->worker_slots[worker];
        if (samples_now) {
            uint64_t count = slot->tasks_run;
            samples[worker].tasks_per_ns = (double)(count - MIN(samples[worker].tasks_run, count)) /
                                           (double)(now_ns - sampled_ns);
            samples[worker].tasks_run = count;
        }

        struct outlet *outlet = outlets[control_worker_channel(control, worker)];
        if (!outlet)
            continue;
        bool is_busy =
            worker_slot_task(segment, worker) || control_worker_is_ending(control, worker);
        pace_add(&outlet->pace, is_busy ? now_ns - slot->started_ns : NEVER_NS,
                 samples[worker].tasks_per_ns);
    }
    if (samples_now)
        sampled_ns = now_ns;
}

// ---- Sending ------------------------------------------------------------------------------------

// One round's work on one outlet.
struct pass {
    struct outlet *outlet;
    struct home home; // if it is an actor's, or in a bundle
    uint64_t budget;  // how many more tasks it may send
    int leeway;
    unsigned lane_count;
    lane_id lanes[1 + QUEUES_MAX]; // the scheduler's comes first
    lane_id lane;
};

static bool is_capped(const struct outlet *outlet)
{
    return control->classes.at[outlet->key.class].client_cap != WEIR_NO_CAP;
}

// An actor keeps its one permit. Those for tasks go back as the tasks do, and the scheduler then
// has the first use of them.
static void return_permits(struct outlet *outlet)
{
    uint32_t needed = is_capped(outlet) ? outlet->flight_count : 0;
    if (!channel_actor(&outlet->key) && outlet->permits != needed) {
        outlet_set_permits(outlet, needed, needed);
        outlet->permits_after_ns = 0;
    }
}

// The cap is read after the task has been seen, so it is no older than the task's queue.
static bool has_permit(struct pass *pass)
{
    struct outlet *outlet = pass->outlet;
    if (channel_actor(&outlet->key) || !is_capped(outlet) || outlet->flight_count < outlet->permits)
        return true;

    if (now_ns >= outlet->permits_after_ns)
        outlet_set_permits(outlet, outlet->flight_count + MIN(pass->budget, TASKS_PER_TURN),
                           outlet->flight_count);
    if (outlet->flight_count < outlet->permits)
        return true;

    if (now_ns >= outlet->permits_after_ns)
        outlet->permits_after_ns = now_ns + PAUSE_MAX_NS;
    gateway_wake_by(outlet->permits_after_ns);
    return false;
}

enum attempt { SENT, NO_ROOM, NOT_THIS_ONE };

static enum attempt try_task(struct pass *pass, weir_task id)
{
    struct outlet *outlet = pass->outlet;
    const struct task *task = task_at(segment, id);
    queue_id queue = pass->lane < QUEUES_MAX ? pass->lane : task->queue % QUEUES_MAX;
    if (task->input_size > SPILL_SIZE_MAX && outlet_can_stay(outlet))
        return NOT_THIS_ONE;

    struct destination destination = pass->home.peer
                                         ? destinations_at_home(outlet, queue, pass->home)
                                         : destinations_choose(outlet, queue, pass->leeway);
    if (!destination.route)
        return destination.is_barred ? NOT_THIS_ONE : NO_ROOM;
    if (!flights_have_room() || (!destination.is_hopeless && !has_permit(pass)))
        return NO_ROOM;

    flights_start(destination.route, pass->lane, id, destination.waits);
    outlet->served_ns = now_ns;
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
        if (attempt == NOT_THIS_ONE && lane >= QUEUES_MAX && !channel_actor(&pass->outlet->key))
            lane_walk(segment, lane, SKIPS_MAX, try_further_back, pass);
        if (attempt != SENT)
            return false;
    }
    return true;
}

static void send_tasks(struct pass *pass)
{
    // An actor's calls that have come back go before their callers' later ones.
    struct outlet *outlet = pass->outlet;
    while (channel_actor(&outlet->key) && pass->budget > 0 && take_turn(pass, pass->lanes[0]))
        continue;
    if (channel_actor(&outlet->key) &&
        lane_peek(segment, pass->lanes[0], &(struct lane_front){0}) != LANE_EMPTY)
        return;

    unsigned first = outlet->turn;
    for (bool more = true; more && pass->budget > 0;) {
        more = false;
        for (unsigned i = 0; i < pass->lane_count; i++) {
            uint64_t budget = pass->budget;
            more |= take_turn(pass, pass->lanes[(first + i) % pass->lane_count]);
            if (pass->budget < budget)
                outlet->turn = (first + i + 1) % pass->lane_count;
        }
    }
}

// ---- Deciding -----------------------------------------------------------------------------------

// Lists the channel's lanes, and returns how many tasks wait in them.
static uint64_t measure(struct pass *pass)
{
    channel_id channel = pass->outlet->channel;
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
    const struct outlet *outlet = pass->outlet;
    pass->home = channel_actor(&outlet->key) ? actors_home(outlet) : groups_home(outlet);
    *trip_ns = 0;
    if (!outlet_obstacle(outlet) || channel_actor(&outlet->key) || channel_group(&outlet->key))
        return pass->home.peer != NULL;

    *trip_ns = NEVER_NS;
    FOR_EACH_PEER(peer)
        if (peer_is_open(peer) && (peer != self || outlet_allows(outlet, self)))
            *trip_ns = MIN(*trip_ns, peer->trip_ns);
    return *trip_ns != NEVER_NS;
}

static void set_watch(struct pass *pass, bool watches)
{
    struct outlet *outlet = pass->outlet;
    bool changes = outlet->watches != watches;
    outlet->watches = watches;
    gateway_slot_watch(segment, outlet->channel, watches);
    if (!changes || measure(pass) == 0)
        return;

    if (watches)
        gateway_wake_by(now_ns);
    else
        channel_alert(segment, outlet->channel);
}

// A stream of short tasks that is served here would ring without end, so it is looked at now and
// then instead. What finds no room waits for a result or a heartbeat.
static void plan_next_pass(struct pass *pass, uint64_t kept, uint64_t surplus, uint64_t left)
{
    struct outlet *outlet = pass->outlet;
    bool is_brisk = kept > (uint64_t)outlet->pace.idle;
    bool found_room = pass->budget == 0;
    set_watch(pass, !is_brisk && (left == 0 || (kept == 0 && found_room)));

    bool pauses = found_room && surplus <= TASKS_PER_ROUND && kept > 0 && (is_brisk || left > 0);
    if (pauses && surplus == 0)
        outlet->pause_ns = MIN(MAX(2 * outlet->pause_ns, PAUSE_MIN_NS), PAUSE_MAX_NS);
    else
        outlet->pause_ns = PAUSE_MIN_NS;

    if (pauses)
        gateway_wake_by(now_ns + outlet->pause_ns);
    else if (found_room && left > 0)
        gateway_wake_by(now_ns);
}

bool spill_tend(struct outlet *outlet, bool reviews, bool outranked)
{
    static struct pass pass;
    pass.outlet = outlet;
    return_permits(outlet);

    int64_t trip_ns;
    if (!find_destinations(&pass, &trip_ns)) {
        set_watch(&pass, false);
        if (reviews && !outlet_obstacle(outlet))
            destinations_recall(outlet, false);
        return false;
    }

    uint64_t backlog = measure(&pass);
    uint64_t kept = pace_keeps(&outlet->pace, trip_ns);
    uint64_t surplus = backlog - MIN(kept, backlog);
    pass.budget = MIN(surplus, TASKS_PER_ROUND);

    // The last tasks are better left for whichever node is free first.
    bool may_follow = !is_capped(outlet) && surplus > outlet->flight_count;
    pass.leeway = outranked ? 0 : MAY_WAIT | (may_follow ? MAY_FOLLOW : 0);
    send_tasks(&pass);
    return_permits(outlet);

    uint64_t left = surplus > 0 ? measure(&pass) : backlog;
    plan_next_pass(&pass, kept, surplus, left);
    if (outranked || (reviews && left == 0))
        destinations_recall(outlet, outranked);
    return left > 0 && outlet->flight_count > 0 && !channel_actor(&outlet->key) &&
           !channel_group(&outlet->key);
}
