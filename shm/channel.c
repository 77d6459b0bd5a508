#include "shm/channel.h"

#include "base/fault.h"
#include "shm/bell.h"
#include "shm/bits.h"
#include "shm/doorbell.h"

bool channel_post_is_manned(const struct channel *channel, int post)
{
    return atomic_load(&channel->lookouts[post]) != 0;
}

bool channel_has_lookout(const struct channel *channel)
{
    return channel_post_is_manned(channel, 0) || channel_post_is_manned(channel, 1);
}

// The lowest number first, so that a light load keeps to a few warm workers.
static bool wake_sleeper(const struct segment *segment, struct channel *channel)
{
    for (unsigned word = 0; word * 64 < segment->books->workers.end; word++) {
        for (uint64_t sleepers = atomic_load(&channel->sleepers[word]); sleepers;) {
            worker_id worker = word * 64 + bits_pop(&sleepers);
            if (!bits_clear(channel->sleepers, worker))
                continue;

            FAULT_POINT(sleeper_chosen);
            bell_ring(&segment->board->seats[worker].bell);
            return true;
        }
    }
    return false;
}

void channel_alert(const struct segment *segment, channel_id id)
{
    struct channel *channel = &segment->board->channels[id];
    if (channel_has_lookout(channel) || wake_sleeper(segment, channel))
        return;
    if (atomic_load(&channel->gateway_watches)) {
        doorbell_ring(segment, DOOR_GATEWAY);
        return;
    }
    if (atomic_load(&channel->wanted))
        return;

    atomic_store(&channel->wanted, true);
    FAULT_POINT(channel_wanted);
    doorbell_call(segment, &segment->board->wanted_channels, id);
}

int channel_post_lookout(struct channel *channel, worker_id worker, int post)
{
    for (; post < LOOKOUTS; post++) {
        worker_id nobody = 0;

        // A swap that fails would still take the line from every submitter.
        if (!channel_post_is_manned(channel, post) &&
            atomic_compare_exchange_strong(&channel->lookouts[post], &nobody, worker)) {
            FAULT_POINT(lookout_posted);
            return post;
        }
    }
    return POST_NONE;
}

void channel_leave_post(struct channel *channel, worker_id worker, int post)
{
    // The scheduler may have given the post away.
    atomic_compare_exchange_strong(&channel->lookouts[post], &worker, 0);
    FAULT_POINT(lookout_left);
}

void channel_list_sleeper(struct channel *channel, worker_id worker)
{
    bits_set(channel->sleepers, worker);
    FAULT_POINT(sleeper_listed);
}

void channel_unlist_sleeper(struct channel *channel, worker_id worker)
{
    bits_clear(channel->sleepers, worker);
}

void channel_forget(struct channel *channel, worker_id worker)
{
    for (int post = 0; post < LOOKOUTS; post++)
        if (atomic_load(&channel->lookouts[post]) == worker)
            channel_leave_post(channel, worker, post);
    channel_unlist_sleeper(channel, worker);
}

void channel_set_wanted(struct channel *channel, bool wanted)
{
    if (atomic_load(&channel->wanted) != wanted)
        atomic_store(&channel->wanted, wanted);
}
