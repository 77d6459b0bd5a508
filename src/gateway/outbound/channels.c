#include "gateway/outbound/channels.h"

#include <stdlib.h>

#include "base/fault.h"
#include "base/text.h"

static struct outbound_channel *channels[CHANNELS_MAX];
static struct timer {
    struct list link; // in none unless it is set
    int64_t due_ns;
} timers[CHANNELS_MAX];
static struct list set_timers = {&set_timers, &set_timers};

const struct outbound_channel *channels_at(channel_id id)
{
    return channels[id];
}

const struct channel_entry *channels_entry(const struct outbound_channel *channel)
{
    static const struct channel_entry blank;
    const struct channel_entry *entry = &control->channels.at[channel->id];
    return entry->live && entry->serial == channel->serial ? entry : &blank;
}

const struct outbound_channel *channels_open(channel_id id)
{
    const struct channel_entry *entry = &control->channels.at[id];
    if (channels[id] || !entry->live || !placement_may_leave(&entry->key.placement))
        return channels[id];

    struct outbound_channel *channel = channels[id] = gateway_allocate(sizeof *channel);
    channel->id = id;
    channel->serial = entry->serial;
    channel->key = entry->key;
    text_copy(channel->class_name, CLASS_NAME_SIZE, control->classes.at[channel->key.class].name);
    channel->class_hash = name_hash(channel->class_name);
    channels_touch(channel);
    capacity_follow_names();

    // The scheduler may have been replacing the entry.
    atomic_thread_fence(memory_order_acquire);
    if (!channels_entry(channel)->live)
        channels_close(channel);
    return channels[id];
}

void channels_close(const struct outbound_channel *channel)
{
    channel_id id = channel->id;
    list_remove(&timers[id].link);
    free(channels[id]);
    channels[id] = NULL;
}

static void set_timer(struct timer *timer, int64_t time_ns)
{
    timer->due_ns = timer->link.next ? MIN(timer->due_ns, time_ns) : time_ns;
    if (!timer->link.next)
        list_append(&set_timers, &timer->link);
}

void channels_touch(const struct outbound_channel *channel)
{
    set_timer(&timers[channel->id], 0);
}

void channels_wake_by(const struct outbound_channel *channel, int64_t time_ns)
{
    set_timer(&timers[channel->id], time_ns);
    loop_wake_by(time_ns);
}

size_t channels_take_due(const struct outbound_channel *due[CHANNELS_MAX])
{
    size_t count = 0;
    FOR_EACH_SAFELY(struct timer, timer, &set_timers, link) {
        if (now_ns < timer->due_ns) {
            loop_wake_by(timer->due_ns);
        } else {
            list_remove(&timer->link);
            due[count++] = channels[timer - timers];
        }
    }
    return count;
}

bool channels_allows(const struct outbound_channel *channel, const struct peer *peer)
{
    const struct channel_key *key = &channel->key;
    if (peer_is_self(peer) && key->kind != CHANNEL_GROUP &&
        !placement_is_by_cluster(&key->placement, membership->node, membership->labels))
        return false;
    return !*key->placement.selector ||
           placement_allows(&key->placement, peer->heartbeat->node, peer->heartbeat->labels);
}

bool channels_could_use(const struct outbound_channel *channel, const struct peer *peer)
{
    const struct amounts *total =
        peer_is_self(peer) ? &control->totals : &capacity_of(peer)->view.total;
    return peer_takes_work(peer) && channels_allows(channel, peer) &&
           amounts_cover(total, &channel->key.needs);
}

bool channels_can_stay(const struct outbound_channel *channel)
{
    enum obstacle_kind obstacle = channels_entry(channel)->obstacle;
    return obstacle != OBSTACLE_INFEASIBLE && obstacle != OBSTACLE_ELSEWHERE;
}

static void ask(const struct outbound_channel *channel, enum request_kind kind, uint32_t number,
                uint32_t least)
{
    struct request request = {
        .kind = kind, .subject = channel->serial, .number = number, .least = least};
    gateway_ask(&request, NULL);
}

void channels_set_quota(const struct outbound_channel *channel, uint32_t wanted, uint32_t least)
{
    ask(channel, REQUEST_SET_QUOTA, wanted, least);
    FAULT_POINT(spill_quota_granted);
}

bool channels_set_delegated(const struct outbound_channel *channel, bool is_wanted)
{
    if (channels_entry(channel)->is_delegated != is_wanted) {
        ask(channel, REQUEST_DELEGATE, is_wanted, 0);
        FAULT_POINT(spill_delegated);
    }
    return channels_entry(channel)->is_delegated;
}

void channels_set_placed(const struct outbound_channel *channel, uint32_t count)
{
    if (channels_entry(channel)->placed != count) {
        ask(channel, REQUEST_PLACED, count, 0);
        FAULT_POINT(spill_placed);
    }
}
