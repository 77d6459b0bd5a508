// A made-up pool around the real policy, with a made-up clock. It keeps its own count of what is
// held, and fails the test if a grant ever exceeds a total, a GPU or a cap.
#pragma once

#include "policy/policy.h"

enum { WORLD_CHANNELS = 128, WORLD_LEASES = 128, WORLD_BUNDLES = 4 };

struct world_channel {
    struct channel_terms terms;
    int queued;
    int started;
    int evicted;
    int64_t oldest_ns;

    // If it is a group.
    unsigned count, min, reserved, kept;
    uint64_t devices[WORLD_BUNDLES];
};

struct world_lease {
    unsigned channel; // 0 if there is no such lease
    uint64_t devices;
    enum action asked;
    bool has_task;
    bool lends;
    int64_t started_ns;
};

struct world {
    struct policy *policy;
    struct amounts totals;
    int64_t now_ns;
    unsigned seed;            // for a failure's message
    int caps[WORLD_CHANNELS]; // by class
    unsigned channel_end;
    struct world_channel channels[WORLD_CHANNELS];
    struct world_lease leases[WORLD_LEASES];
};

extern struct world world;
extern const struct policy_settings world_settings;

struct amounts world_amounts(double cpu, double gpu);
void world_open(const struct policy_settings *settings, double cpu, double gpu);
void world_open_with_order(enum victim_order order, double cpu, double gpu);
void world_close(void);
void world_set_class(unsigned class, int cap, double weight);

// Without a class, it gets one of its own. A group's bundles all have the needs in its terms.
unsigned world_channel(struct channel_terms terms);
unsigned world_group(struct channel_terms terms, unsigned count, unsigned min);
#define CHANNEL(cpu, gpu, ...) \
    world_channel((struct channel_terms){.needs = world_amounts(cpu, gpu), __VA_ARGS__})

// world_queue() only queues. Each of the others then lets the policy act until it has no more to
// say.
void world_queue(unsigned channel, int count);
void world_settle(void);
void world_submit(unsigned channel, int count);
void world_advance(int64_t duration_ns); // and ticks
void world_finish(unsigned lease);       // an evicted task goes back in line
void world_block(unsigned lease, bool blocked);

int world_running(unsigned channel);
unsigned world_lease_of(unsigned channel); // one that has a task
double world_free(int resource);
