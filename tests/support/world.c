#include "tests/support/world.h"

#include "tests/support/support.h"

struct world world;

const struct policy_settings world_settings = {
    .quantum_ns = 20 * MILLISECOND_NS,
    .starvation_limit_ns = SECOND_NS,
    .cap_backoff_ns = SECOND_NS,
    .cap_backoff_max_ns = 10 * SECOND_NS,
    .min_runtime_ns = SECOND_NS,
};

#define require(condition)                                        \
    do {                                                          \
        if (!(condition))                                         \
            fail_msg("with seed %u: %s", world.seed, #condition); \
    } while (0)

#define FOR_EACH_LEASE(lease)                                                             \
    for (struct world_lease *lease = world.leases; (lease) < world.leases + WORLD_LEASES; \
         (lease)++)                                                                       \
        if ((lease)->channel)

struct amounts world_amounts(double cpu, double gpu)
{
    return (struct amounts){.of = {[RESOURCE_WORKER] = 1,
                                   [RESOURCE_CPU] = (int64_t)(cpu * AMOUNT_ONE),
                                   [RESOURCE_GPU] = (int64_t)(gpu * AMOUNT_ONE)}};
}

void world_close(void)
{
    if (world.policy)
        policy_destroy(world.policy);
    world.policy = NULL;
}

void world_open(const struct policy_settings *settings, double cpu, double gpu)
{
    world_close();
    world =
        (struct world){.totals = world_amounts(cpu, gpu), .channel_end = 1, .now_ns = SECOND_NS};
    world.totals.of[RESOURCE_WORKER] = WORLD_LEASES / 4;
    world.policy = policy_create(settings, &world.totals);
    for (unsigned class = 0; class < WORLD_CHANNELS; class ++)
        world_set_class(class, POLICY_NO_CAP, 1);
}

void world_open_with_order(enum victim_order order, double cpu, double gpu)
{
    struct policy_settings settings = world_settings;
    settings.victim_order = order;
    world_open(&settings, cpu, gpu);
}

void world_set_class(unsigned class, int cap, double weight)
{
    world.caps[class] = cap;
    policy_set_class(world.policy, class, cap, weight);
}

static unsigned add_channel(struct channel_terms *terms)
{
    terms->class = terms->class ?: world.channel_end;
    world.channels[world.channel_end] =
        (struct world_channel){.terms = *terms, .oldest_ns = world.now_ns++};
    return world.channel_end++;
}

unsigned world_channel(struct channel_terms terms)
{
    unsigned channel = add_channel(&terms);
    policy_open_channel(world.policy, channel, &terms);
    return channel;
}

unsigned world_group(struct channel_terms terms, unsigned count, unsigned min)
{
    unsigned channel = add_channel(&terms);
    struct amounts bundles[WORLD_BUNDLES] = {terms.needs, terms.needs, terms.needs, terms.needs};
    require(policy_open_group(world.policy, channel, &terms, bundles, count, min));
    world.channels[channel].count = count;
    world.channels[channel].min = min;
    return channel;
}

// ---- What is held, counted afresh ---------------------------------------------------------------

struct sum {
    struct amounts amounts;
    int64_t gpus[GPUS_MAX];
};

static void add(struct sum *sum, const struct amounts *needs, uint64_t devices, bool lends)
{
    assert_int_equal(__builtin_popcountll(devices), howmany(needs->of[RESOURCE_GPU], AMOUNT_ONE));
    amounts_add(&sum->amounts, needs, 1);
    sum->amounts.of[RESOURCE_CPU] -= lends ? needs->of[RESOURCE_CPU] : 0;
    for (int gpu = 0; gpu < GPUS_MAX; gpu++)
        sum->gpus[gpu] += devices >> gpu & 1 ? gpu_share(needs->of[RESOURCE_GPU]) : 0;
}

static struct sum held_in(unsigned group, unsigned bundle)
{
    struct sum sum = {0};
    FOR_EACH_LEASE(lease) {
        const struct channel_terms *terms = &world.channels[lease->channel].terms;
        if (terms->group == group && terms->bundle == bundle)
            add(&sum, &terms->needs, lease->devices, lease->lends);
    }

    for (unsigned channel = 1; !group && channel < world.channel_end; channel++)
        for (unsigned i = 0; i < world.channels[channel].reserved; i++)
            add(&sum, &world.channels[channel].terms.needs, world.channels[channel].devices[i],
                false);
    return sum;
}

static void check_grant(const struct channel_terms *terms, bool is_group)
{
    const struct world_channel *group = &world.channels[terms->group];
    const struct amounts *total = terms->group ? &group->terms.needs : &world.totals;
    uint64_t devices = terms->group
                           ? group->devices[terms->bundle]
                           : ((uint64_t)1 << world.totals.of[RESOURCE_GPU] / AMOUNT_ONE) - 1;
    require(!terms->group || terms->bundle < group->kept);

    struct sum held = held_in(terms->group, terms->bundle);
    for (int resource = terms->group ? RESOURCE_CPU : 0; resource < RESOURCES_MAX; resource++)
        require(terms->needs.of[resource] == 0 || held.amounts.of[resource] <= total->of[resource]);
    for (int gpu = 0; gpu < GPUS_MAX; gpu++)
        require(held.gpus[gpu] <= (devices >> gpu & 1 ? gpu_share(total->of[RESOURCE_GPU]) : 0));

    int in_class = 0;
    FOR_EACH_LEASE(lease)
        in_class += world.channels[lease->channel].terms.class == terms->class;
    require(is_group || world.caps[terms->class] == POLICY_NO_CAP ||
            in_class <= world.caps[terms->class]);
}

double world_free(int resource)
{
    return (double)(world.totals.of[resource] - held_in(0, 0).amounts.of[resource]) / AMOUNT_ONE;
}

// ---- Playing the scheduler and the workers ------------------------------------------------------

static void end_lease(struct world_lease *lease)
{
    policy_lease_ended(world.policy, lease - world.leases, world.now_ns);
    lease->channel = 0;
}

static void start_task(struct world_lease *lease)
{
    world.channels[lease->channel].queued--;
    world.channels[lease->channel].started++;
    lease->has_task = true;
    lease->started_ns = world.now_ns;
}

static void evict(struct world_lease *lease)
{
    world.channels[lease->channel].evicted += lease->has_task && lease->asked != ACTION_EVICT;
    lease->asked = ACTION_EVICT;
}

static void settle_group(unsigned channel)
{
    struct world_channel *group = &world.channels[channel];
    unsigned end = group->kept;
    FOR_EACH_LEASE(lease) {
        const struct channel_terms *terms = &world.channels[lease->channel].terms;
        if (terms->group == channel && terms->bundle >= group->kept) {
            evict(lease);
            end = MAX(end, terms->bundle + 1);
        }
    }

    for (; group->reserved > end; group->reserved--)
        policy_bundle_freed(world.policy, channel, world.now_ns);
    group->queued = group->kept == group->reserved && group->reserved < group->count;
}

static void run_workers(void)
{
    for (int pass = 0; pass < 2; pass++) {
        FOR_EACH_LEASE(lease) {
            if (!lease->has_task && lease->asked < ACTION_RECALL &&
                world.channels[lease->channel].queued > 0)
                start_task(lease);
            if (!lease->has_task && lease->asked != ACTION_NONE)
                end_lease(lease);
        }
        for (unsigned channel = 1; channel < world.channel_end; channel++)
            if (world.channels[channel].count)
                settle_group(channel);
    }

    for (unsigned channel = 1; channel < world.channel_end; channel++)
        policy_set_demand(world.policy, channel,
                          (struct demand){.count = world.channels[channel].queued,
                                          .oldest_ns = world.channels[channel].oldest_ns});
}

static void grant(unsigned number)
{
    struct world_channel *channel = &world.channels[number];
    uint64_t devices[WORLD_BUNDLES];
    unsigned count = policy_place(world.policy, number, 0, devices);
    require(count > 0 && channel->queued > 0);

    for (unsigned i = 0; channel->count && i < count; i++) {
        channel->devices[channel->reserved] = devices[i];
        channel->kept = ++channel->reserved;
        policy_bundle_reserved(world.policy, number, devices[i], world.now_ns);
    }
    require(channel->reserved >= channel->min);

    if (!channel->count) {
        struct world_lease *lease = &world.leases[1];
        while (lease->channel)
            lease++;
        *lease = (struct world_lease){.channel = number, .devices = devices[0]};
        policy_lease_began(world.policy, lease - world.leases, number, devices[0], world.now_ns);
        start_task(lease);
    }
    check_grant(&channel->terms, channel->count > 0);
}

void world_settle(void)
{
    for (int steps = 0;; steps++) {
        require(steps < 10000);
        run_workers();

        struct decision decision = policy_next(world.policy, world.now_ns);
        policy_check(world.policy);

        struct world_channel *channel = &world.channels[decision.channel];
        struct world_lease *lease = &world.leases[decision.lease];
        if (decision.action == ACTION_NONE)
            return;

        if (decision.action == ACTION_GRANT) {
            grant(decision.channel);
        } else if (decision.action == ACTION_SHRINK) {
            require(channel->terms.preemptible &&
                    (decision.kept == 0 || decision.kept >= channel->min));
            channel->evicted += decision.kept < channel->kept;
            channel->kept = MIN(channel->kept, decision.kept);
            policy_group_shrinks(world.policy, decision.channel, decision.kept);
        } else if (decision.action == ACTION_EVICT) {
            require(world.channels[lease->channel].terms.preemptible &&
                    lease->asked != ACTION_EVICT);
            evict(lease);
        } else {
            lease->asked = MAX(lease->asked, decision.action);
        }
    }
}

void world_queue(unsigned channel, int count)
{
    if (world.channels[channel].queued == 0)
        world.channels[channel].oldest_ns = world.now_ns++;
    world.channels[channel].queued += count;
}

void world_submit(unsigned channel, int count)
{
    world_queue(channel, count);
    world_settle();
}

void world_advance(int64_t duration_ns)
{
    world.now_ns += duration_ns;
    run_workers();
    FOR_EACH_LEASE(lease)
        policy_lease_runs(world.policy, lease - world.leases,
                          lease->has_task ? lease->started_ns : NEVER_NS,
                          lease->asked == ACTION_EVICT);
    policy_tick(world.policy, world.now_ns);
    world_settle();
}

void world_finish(unsigned number)
{
    struct world_lease *lease = &world.leases[number];
    require(lease->channel && lease->has_task);
    world.channels[lease->channel].queued += lease->asked == ACTION_EVICT;
    lease->has_task = false;
    world_block(number, false);
}

void world_block(unsigned lease, bool blocked)
{
    world.leases[lease].lends = blocked;
    policy_lease_lends(world.policy, lease, blocked);
    world_settle();
}

int world_running(unsigned channel)
{
    int count = 0;
    FOR_EACH_LEASE(lease)
        count += lease->channel == channel && lease->has_task;
    return count;
}

unsigned world_lease_of(unsigned channel)
{
    unsigned newest = 0;
    FOR_EACH_LEASE(lease)
        if (lease->channel == channel && lease->has_task &&
            (!newest || lease->started_ns >= world.leases[newest].started_ns))
            newest = lease - world.leases;
    assert_int_not_equal(newest, 0);
    return newest;
}
