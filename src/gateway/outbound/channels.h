// The channels whose work has been held up here at some time, and may leave: where it may go, and
// what the scheduler has granted for it. The other modules keep what they know of each by its id.
#pragma once

#include "gateway/outbound/capacity.h"
#include "policy/policy.h"

// A copy, since the scheduler may replace the entry at any time.
struct outbound_channel {
    channel_id id;
    uint64_t serial;
    struct channel_key key;
    char class_name[CLASS_NAME_SIZE];
    uint64_t class_hash;
};

// NULL if it has not been opened.
const struct outbound_channel *channels_at(channel_id id);

// NULL if the channel has gone, or its work stays here.
const struct outbound_channel *channels_open(channel_id id);
void channels_close(const struct outbound_channel *channel);

// The scheduler's entry; a blank one if the channel has gone.
const struct channel_entry *channels_entry(const struct outbound_channel *channel);

// Each makes it due for a step: the first in the next round, whenever that comes.
void channels_touch(const struct outbound_channel *channel);
void channels_wake_by(const struct outbound_channel *channel, int64_t time_ns);

// Lists those that are due, which then are so no longer. The loop will wake for the others.
size_t channels_take_due(const struct outbound_channel *due[CHANNELS_MAX]);

// Whether it is an actor's, or in a bundle, and so has one node to go to.
static inline bool channels_is_pinned(const struct outbound_channel *channel)
{
    return channel_actor(&channel->key) || channel_group(&channel->key);
}

// Whether the work may go to the peer, whatever room that has. This node counts only if the
// scheduler leaves the placing to the gateway.
bool channels_allows(const struct outbound_channel *channel, const struct peer *peer);

// The same, and it takes work and is large enough.
bool channels_could_use(const struct outbound_channel *channel, const struct peer *peer);

// Whether the pool's own workers will run it in the end if it stays.
bool channels_can_stay(const struct outbound_channel *channel);

// Asks to have this many tasks away under a client's cap. It gets at least `least`.
void channels_set_quota(const struct outbound_channel *channel, uint32_t wanted, uint32_t least);

// Asks to place an actor or a group, which then starts nowhere else; or gives that up. Returns
// whether it is so.
bool channels_set_delegated(const struct outbound_channel *channel, bool is_wanted);

// Tells the scheduler how many of its bundles are in place; an actor counts as one.
void channels_set_placed(const struct outbound_channel *channel, uint32_t count);
