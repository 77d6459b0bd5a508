#include "gateway/outbound/spill.h"

#include <stdlib.h>

#include "base/fault.h"
#include "gateway/outbound/actors.h"
#include "gateway/outbound/groups.h"
#include "gateway/outbound/tasks.h"
#include "shm/channel.h"
#include "shm/channel_lanes.h"
#include "shm/gateway_slot.h"
#include "shm/worker_slot.h"

#define SAMPLE_NS (2 * MILLISECOND_NS)
#define PAUSE_MIN_NS MILLISECOND_NS
#define PAUSE_MAX_NS (16 * MILLISECOND_NS)

// Batches of this size leave while the next is gathered, so that both ends and the broker work at
// once.
enum { TASKS_PER_ROUND = 128, TASKS_PER_TURN = 32, SKIPS_MAX = 256, WALK_STEPS_MAX = 65536 };

static struct spill spills[CHANNELS_MAX];

// One round's work on one channel.
struct pass {
    const struct outbound_channel *channel;
    struct spill *spill;
    struct home home; // if it is an actor's, or in a bundle
    uint64_t budget;  // how many more tasks it may send
    int leeway;
    lane_id lane;
    unsigned skips;
    bool has_more;  // beyond where the last walk stopped
    uint64_t stuck; // slots in the scheduler's lane, if all its tasks stay for reasons of their own
};

const struct spill *spill_of(const struct outbound_channel *channel)
{
    return &spills[channel->id];
}

void spill_forget(const struct outbound_channel *channel)
{
    gateway_slot_watch(segment, channel->id, false);
    free(spills[channel->id].lanes);
    spills[channel->id] = (struct spill){0};
}

// ---- Measuring ----------------------------------------------------------------------------------

// For all channels at once, and once in a round.
static void measure_paces(void)
{
    static struct {
        uint64_t tasks_run;
        double tasks_per_ns;
    } samples[WORKER_SLOTS_MAX];
    static int64_t sampled_ns;
    static int64_t measured_ns;
    if (measured_ns == now_ns)
        return;

    measured_ns = now_ns;
    bool samples_now = now_ns - sampled_ns >= SAMPLE_NS;
    FOR_EACH_LIVE(worker, control->workers) {
        const struct worker_slot *slot = &segment->shared->worker_slots[worker];
        if (samples_now) {
            uint64_t count = slot->tasks_run;
            samples[worker].tasks_per_ns = (double)(count - MIN(samples[worker].tasks_run, count)) /
                                           (double)(now_ns - sampled_ns);
            samples[worker].tasks_run = count;
        }

        struct spill *spill = &spills[control_worker_channel(control, worker)];
        if (spill->paced_ns != now_ns)
            spill->pace = (struct pace){0};
        spill->paced_ns = now_ns;
        bool is_busy =
            worker_slot_task(segment, worker) || control_worker_is_ending(control, worker);
        pace_add(&spill->pace, is_busy ? now_ns - slot->started_ns : NEVER_NS,
                 samples[worker].tasks_per_ns);
    }
    if (samples_now)
        sampled_ns = now_ns;
}

// Brings the list of the channel's lanes up to date, and returns how many tasks wait in them.
static uint64_t measure_backlog(const struct outbound_channel *channel)
{
    static lane_id lanes[1 + QUEUES_MAX];
    struct spill *spill = &spills[channel->id];
    uint32_t version = channel_lanes_version(segment, channel->id);
    if (!spill->lanes || version != spill->lanes_version) {
        lanes[0] = lane_of_channel(channel->id);
        spill->lane_count = 1 + channel_lanes_list(segment, channel->id, lanes + 1);
        spill->lanes_version = version;
        free(spill->lanes);
        spill->lanes = gateway_copy(lanes, spill->lane_count * sizeof *lanes);
    }

    uint64_t backlog = 0;
    for (unsigned i = 0; i < spill->lane_count; i++) {
        uint64_t depth;
        lane_measure(segment, spill->lanes[i], &(struct lane_front){0}, &depth);
        backlog += depth;
    }
    return backlog;
}

bool spill_has_news(const struct outbound_channel *channel)
{
    return spills[channel->id].is_watching && measure_backlog(channel) > 0;
}

// ---- Sending ------------------------------------------------------------------------------------

// An actor is one task to its cap, however many calls it has.
static bool needs_quota(const struct outbound_channel *channel)
{
    return channel->key.kind == CHANNEL_TASKS &&
           control->classes.at[channel->key.class].client_cap != WEIR_NO_CAP;
}

// It goes back as the tasks do, and the scheduler then has the first use of it.
static void return_quota(const struct outbound_channel *channel)
{
    uint32_t needed = needs_quota(channel) ? outbound_tasks_count(channel).all : 0;
    if (channels_entry(channel)->outbound_quota != needed) {
        channels_set_quota(channel, needed, needed);
        spills[channel->id].quota_backoff_ns = 0;
    }
}

// The cap is read after the task has been seen, so it is no older than the task's queue.
static bool has_quota(const struct pass *pass)
{
    const struct outbound_channel *channel = pass->channel;
    uint32_t away = outbound_tasks_count(channel).all;
    if (!needs_quota(channel) || away < channels_entry(channel)->outbound_quota)
        return true;

    if (now_ns >= pass->spill->quota_backoff_ns) {
        channels_set_quota(channel, away + MIN(pass->budget, TASKS_PER_TURN), away);
        if (away < channels_entry(channel)->outbound_quota)
            return true;
        pass->spill->quota_backoff_ns = now_ns + PAUSE_MAX_NS;
    }
    channels_wake_by(channel, pass->spill->quota_backoff_ns);
    return false;
}

enum try_result { TAKEN, SKIPPED, BLOCKED };

static enum try_result try_task(struct pass *pass, weir_task id)
{
    const struct task *cell = task_at(segment, id);
    bool is_mixed = pass->lane >= QUEUES_MAX;
    struct candidate task = {pass->channel, is_mixed ? cell->queue % QUEUES_MAX : pass->lane, id};
    if (cell->input_size > SPILL_SIZE_MAX && channels_can_stay(pass->channel))
        return SKIPPED;

    struct destination destination =
        pass->home.peer ? destinations_at_home(task, pass->home)
                        : destinations_choose(task, pass->leeway, pass->spill->last_peer);
    if (destination.verdict == STAYS_ALONE || (destination.verdict == STAYS_WITH_QUEUE && is_mixed))
        return SKIPPED;
    if (!destination.route || !outbound_tasks_have_room() ||
        (destination.verdict != GOES_NOWHERE && !has_quota(pass)))
        return BLOCKED;

    pass->spill->last_peer = destination.route->home.peer;
    pass->spill->served_ns = now_ns;
    pass->budget--;
    outbound_tasks_start(destination, pass->lane, id);
    return TAKEN;
}

static bool try_further_back(weir_task id, void *context)
{
    struct pass *pass = context;
    enum try_result attempt = try_task(pass, id);
    pass->skips += attempt == SKIPPED;
    pass->has_more = attempt == BLOCKED || pass->budget == 0 || pass->skips == SKIPS_MAX;
    return !pass->has_more;
}

// What stays for a reason of its own must not hold up the rest. The head cannot pass it, so the
// slots of those that have left meanwhile lie in the way too.
static void walk_past_front(struct pass *pass)
{
    pass->skips = 0;
    uint64_t steps = lane_walk(segment, pass->lane, WALK_STEPS_MAX, try_further_back, pass);
    if (pass->lane >= QUEUES_MAX && !pass->has_more)
        pass->stuck = steps;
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

        enum try_result attempt = try_task(pass, front.id);
        if (attempt == SKIPPED && !channel_actor(&pass->channel->key))
            walk_past_front(pass);
        if (attempt != TAKEN)
            return false;
    }
    return true;
}

static void send_tasks(struct pass *pass)
{
    // An actor's calls that have come back go before their callers' later ones.
    struct spill *spill = pass->spill;
    if (channel_actor(&pass->channel->key)) {
        while (pass->budget > 0 && take_turn(pass, spill->lanes[0]))
            continue;
        if (lane_peek(segment, spill->lanes[0], &(struct lane_front){0}) != LANE_EMPTY)
            return;
    }

    unsigned first = spill->turn;
    for (bool more = true; more && pass->budget > 0;) {
        more = false;
        for (unsigned i = 0; i < spill->lane_count && pass->budget > 0; i++) {
            uint64_t budget = pass->budget;
            more |= take_turn(pass, spill->lanes[(first + i) % spill->lane_count]);
            if (pass->budget < budget)
                spill->turn = (first + i + 1) % spill->lane_count;
        }
    }
}

// ---- Deciding -----------------------------------------------------------------------------------

// The shortest trip to anywhere that the channel's tasks might go; NEVER_NS if that is nowhere.
static int64_t shortest_trip_ns(const struct pass *pass)
{
    if (channels_is_pinned(pass->channel) || !channels_entry(pass->channel)->obstacle)
        return pass->home.peer ? 0 : NEVER_NS;

    int64_t trip_ns = NEVER_NS;
    FOR_EACH_PEER(peer)
        if (peer_is_open(peer) && (!peer_is_self(peer) || channels_allows(pass->channel, peer)))
            trip_ns = MIN(trip_ns, capacity_of(peer)->trip_ns);
    return trip_ns;
}

static void set_watching(const struct pass *pass, bool is_watching)
{
    bool changes = pass->spill->is_watching != is_watching;
    pass->spill->is_watching = is_watching;
    gateway_slot_watch(segment, pass->channel->id, is_watching);
    if (!changes)
        return;

    FAULT_POINT(spill_watch_changed);
    if (measure_backlog(pass->channel) == 0)
        return;
    if (is_watching)
        channels_wake_by(pass->channel, now_ns);
    else
        channel_alert(segment, pass->channel->id);
}

// A stream of short tasks that is served here would ring without end, so it is looked at now and
// then instead. What finds no room waits for a result or a heartbeat.
static void plan_next_pass(const struct pass *pass, uint64_t kept, uint64_t surplus, uint64_t left)
{
    struct spill *spill = pass->spill;
    bool is_brisk = kept > (uint64_t)spill->pace.idle;
    bool found_room = pass->budget == 0;
    set_watching(pass, !is_brisk && (left == 0 || (kept == 0 && found_room)));

    bool pauses = found_room && surplus <= TASKS_PER_ROUND && kept > 0 && (is_brisk || left > 0);
    if (pauses && surplus == 0)
        spill->pause_ns = MIN(MAX(2 * spill->pause_ns, PAUSE_MIN_NS), PAUSE_MAX_NS);
    else
        spill->pause_ns = PAUSE_MIN_NS;

    if (pauses)
        channels_wake_by(pass->channel, now_ns + spill->pause_ns);
    else if (found_room && left > 0)
        channels_wake_by(pass->channel, now_ns);
}

// Asks for the tasks back that wait in line on other nodes: all, or those that could start
// elsewhere.
static void recall(const struct outbound_channel *channel, bool all)
{
    FOR_EACH_ROUTE(route, channel) {
        if (!route->waiter || channels_is_pinned(channel))
            continue;
        const struct peer *better =
            destinations_with_room((struct candidate){channel, route->queue, route->waiter});
        if (all || (better && better != route->home.peer))
            outbound_tasks_recall(route->waiter);
    }
}

void spill_step(const struct outbound_channel *channel, bool reviews, bool outranked)
{
    struct spill *spill = &spills[channel->id];
    struct pass pass = {channel, spill,
                        .home = channel_actor(&channel->key) ? actors_home(channel)
                                                             : groups_home(channel)};
    spill->has_backlog = true;
    spill->is_pressing = false;
    return_quota(channel);

    int64_t trip_ns = shortest_trip_ns(&pass);
    if (trip_ns == NEVER_NS) {
        set_watching(&pass, false);
        if (reviews && !channels_entry(channel)->obstacle)
            recall(channel, false);
        return;
    }

    measure_paces();
    if (spill->paced_ns != now_ns)
        spill->pace = (struct pace){0};
    uint64_t backlog = measure_backlog(channel);
    uint64_t kept = pace_keeps(&spill->pace, trip_ns);
    uint64_t surplus = backlog - MIN(kept, backlog);
    pass.budget = MIN(surplus, TASKS_PER_ROUND);

    // The last tasks are better left for whichever node is free first.
    bool may_follow = !needs_quota(channel) && surplus > outbound_tasks_count(channel).all;
    pass.leeway = outranked ? 0 : MAY_WAIT | (may_follow ? MAY_FOLLOW : 0);
    send_tasks(&pass);
    return_quota(channel);

    uint64_t left = surplus > 0 ? measure_backlog(channel) : backlog;
    spill->has_backlog = left > 0;
    left -= MIN(pass.stuck, left);
    plan_next_pass(&pass, kept, surplus, left);
    if (outranked || (reviews && left == 0))
        recall(channel, outranked);
    spill->is_pressing =
        left > 0 && outbound_tasks_count(channel).all > 0 && !channels_is_pinned(channel);
}
