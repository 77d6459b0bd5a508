#include "workers/rota.h"

RARE static void list_lanes(struct rota *rota)
{
    const struct books *books = rota->segment->books;
    rota->version = books->channels.at[rota->channel].version;

    rota->lane_count = 0;
    for (uint32_t queue = 1, end = books->queues.end; queue < end; queue++)
        if (books->lane_channels[queue] == rota->channel)
            rota->lanes[rota->lane_count++] = queue;
}

void rota_begin(struct rota *rota, const struct segment *segment, channel_id channel, bool is_actor)
{
    rota->segment = segment;
    rota->channel = channel;
    rota->is_actor = is_actor;
    list_lanes(rota);
}

// A client's lane may have gone to another channel's queue since it was listed.
static bool covers(const struct rota *rota, lane_id lane)
{
    return lane >= QUEUES_MAX || rota->segment->books->lane_channels[lane] == rota->channel;
}

// A garbled lane is left to the scheduler, which will find it so too.
static bool look_in(struct rota *rota, lane_id lane)
{
    enum lane_sight sight;
    do {
        sight = lane_peek(rota->segment, lane, &rota->front);
    } while (sight == LANE_UNSURE && covers(rota, lane));

    rota->lane = lane;
    return sight == LANE_READY && covers(rota, lane);
}

static bool awaits_retry(const struct rota *rota)
{
    enum task_phase phase = task_look_up(rota->segment, rota->failed).phase;
    return phase == TASK_HELD || phase == TASK_QUEUED;
}

// The scheduler's lane takes its turn with the others. For an actor it always goes first, since a
// call that is retried must come before its caller's later ones.
bool rota_look(struct rota *rota)
{
    if (rota->version != rota->segment->books->channels.at[rota->channel].version)
        list_lanes(rota);

    lane_id schedulers = lane_of_channel(rota->channel);
    if (rota->is_actor && look_in(rota, schedulers))
        return true;
    if (rota->is_actor && awaits_retry(rota))
        return false;

    for (unsigned tried = 0; tried <= rota->lane_count; tried++, rota->turn++) {
        if (rota->turn > rota->lane_count)
            rota->turn = 0;
        if (look_in(rota, rota->turn ? rota->lanes[rota->turn - 1] : schedulers))
            return true;
    }
    return false;
}

bool rota_is_unmoved(const struct rota *rota)
{
    return !rota->is_actor &&
           atomic_load(&rota->segment->board->lanes[rota->lane].head) == rota->front.head.word;
}

void rota_end_turn(struct rota *rota)
{
    rota->turn++;
}

void rota_note_failure(struct rota *rota, weir_task id)
{
    rota->failed = id;
}
