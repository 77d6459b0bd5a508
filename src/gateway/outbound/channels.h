// An outbound channel is a channel whose work has been held up here at some time, and may leave.
#pragma once

#include "gateway/membership/peers.h"
#include "policy/policy.h"
#include "shm/shared.h"

struct outbound_channel {
    channel_id channel;
    uint64_t serial;
    struct channel_key key;
    char class_name[CLASS_NAME_SIZE];
    int64_t review_ns;
    uint32_t permits;         // places under the cap, or the right to place an actor or a group
    int64_t permits_after_ns; // when to ask again, after a refusal

    // spill.c
    struct pace pace;
    bool watches;
    unsigned turn;
    int64_t pause_ns;
    int64_t served_ns;

    // routes.c
    struct list routes;
    struct route *last_route;

    // outbound tasks.c
    uint32_t outbound_task_count;
    uint32_t returned_count; // an actor's calls that wait to go back in order

    // actors.c
    struct route *hold; // it keeps the actor alive there
    bool is_placed;
    bool is_leaving;
    int deaths_before;
    char cause[CLASS_NAME_SIZE]; // if it is leaving by death

    // groups.c
    struct away_group *away_group;
};

// Lets each send what it can, the highest priority first.
void outbound_channels_step(void);

// Finds or makes it. NULL if the channel has gone, or its work stays here.
struct outbound_channel *outbound_channels_get(channel_id channel);

// Tells the scheduler whether any node would do.
void outbound_channel_set_reach(struct outbound_channel *outbound_channel);

// What keeps its work from starting here; nothing if the channel has gone.
enum obstacle_kind outbound_channel_obstacle(const struct outbound_channel *outbound_channel);

// Whether the work may go to the peer, whatever room that has. This node counts only if the
// scheduler leaves the placing to the gateway.
bool outbound_channel_allows(const struct outbound_channel *outbound_channel,
                             const struct peer *peer);

// The same, and it takes work and is large enough.
bool outbound_channel_could_use(const struct outbound_channel *outbound_channel,
                                const struct peer *peer);

// Whether the pool's own workers will run it in the end if it stays.
bool outbound_channel_can_stay(const struct outbound_channel *outbound_channel);

// Asks for this many permits in all. It gets at least `least`.
void outbound_channel_set_quota(struct outbound_channel *outbound_channel, uint32_t wanted,
                                uint32_t least);

// Tells the scheduler how many of its bundles are in place; an actor counts as one.
void outbound_channel_set_placed(const struct outbound_channel *outbound_channel, uint32_t count);
