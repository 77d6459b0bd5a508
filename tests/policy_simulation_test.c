// The policy among many channels, and under seeded random workloads.
#include "tests/support/support.h"
#include "tests/support/world.h"

// The class grows past the size at which the policy keeps it apart, and shrinks again.
TEST(policy_starts_a_hundred_priorities_in_order_with_and_without_a_cap)
{
    for (int is_capped = 0; is_capped <= 1; is_capped++) {
        unsigned by_priority[101];
        world_open(&world_settings, is_capped ? 8 : 1, 0);
        world_set_class(1, is_capped ? 1 : POLICY_NO_CAP, 1);
        for (int i = 0; i < 101; i++) {
            int priority = i * 37 % 101;
            by_priority[priority] = CHANNEL(1 - 0.001 * i, 0, .class = 1, .priority = priority);
            world_queue(by_priority[priority], 1);
        }

        for (int priority = 100; priority >= 0; priority--) {
            world_advance(MILLISECOND_NS);
            assert_int_equal(world_running(by_priority[priority]), 1);
            assert_true(priority == 0 || world.channels[by_priority[priority - 1]].started == 0);
            world_finish(world_lease_of(by_priority[priority]));
        }
    }
}

TEST(policy_finds_the_one_need_that_fits_behind_a_hundred_that_do_not)
{
    world_open(&world_settings, 4, 1);
    world_submit(CHANNEL(2, 1, .class = 1), 1);
    for (int i = 1; i <= 100; i++)
        world_queue(i % 2 ? CHANNEL(2 + 0.01 * i, 0, .class = 1) : CHANNEL(0, 0.01 * i, .class = 1),
                    1);

    unsigned last = CHANNEL(2, 0, .class = 1);
    world_submit(last, 1);
    assert_int_equal(world_running(last), 1);
}

// ---- Random workloads ---------------------------------------------------------------------------

static unsigned seed;

static unsigned roll(unsigned sides)
{
    return rand_r(&seed) % sides;
}

static struct channel_terms random_terms(void)
{
    static const double cpus[] = {0, 0.5, 1, 1, 1, 2, 4};
    static const double gpus[] = {0, 0, 0, 0, 0.25, 0.5, 0.75, 1, 2};
    return (struct channel_terms){
        .class = 1 + roll(5),
        .priority = (int)roll(3),
        .preemptible = roll(2),
        .needs = world_amounts(cpus[roll(COUNT_OF(cpus))], gpus[roll(COUNT_OF(gpus))]),
    };
}

// The groups are small enough to leave room for the largest task, which can therefore always run.
static void make_random_world(bool is_crowded)
{
    world_open_with_order(roll(4), 8, 4);
    for (unsigned class = 1; class <= 5; class ++)
        world_set_class(class, roll(2) ? POLICY_NO_CAP : 1 + (int)roll(4), 1 + roll(3));
    for (int i = 0; i < 10; i++)
        world_channel(random_terms());
    for (int i = 0; is_crowded && i < 100; i++) {
        struct channel_terms terms = random_terms();
        terms.class = 1 + roll(2);
        world_queue(world_channel(terms), 1);
    }

    struct channel_terms terms = random_terms();
    unsigned count = 1 + roll(WORLD_BUNDLES);
    terms.needs = world_amounts(1, roll(2) * 0.25);
    unsigned group = world_group(terms, MIN(count, 2 + 2 * !terms.needs.of[RESOURCE_GPU]),
                                 1 + roll(MIN(count, 2)));

    for (unsigned bundle = 0; bundle < world.channels[group].count; bundle++)
        world_channel((struct channel_terms){
            .group = group, .bundle = bundle, .needs = world_amounts(0.5, 0)});
}

// Returns whether any task is left.
static bool play_a_tick(void)
{
    for (unsigned lease = 1; lease < WORLD_LEASES; lease++) {
        if (!world.leases[lease].channel || !world.leases[lease].has_task)
            continue;
        if (roll(world.leases[lease].asked == ACTION_EVICT ? 3 : 12) == 0)
            world_finish(lease);
        else if (roll(30) == 0)
            world_block(lease, !world.leases[lease].lends);
    }
    world_advance(200 * MILLISECOND_NS);

    bool busy = false;
    for (unsigned channel = 1; channel < world.channel_end; channel++)
        busy |= !world.channels[channel].count &&
                (world.channels[channel].queued || world_running(channel));
    return busy;
}

static int count_evictions(void)
{
    int count = 0;
    for (unsigned channel = 1; channel < world.channel_end; channel++)
        count += world.channels[channel].terms.group ? 0 : world.channels[channel].evicted;
    return count;
}

static void simulate(unsigned first_seed)
{
    seed = first_seed;
    bool is_crowded = first_seed % 10 == 0;
    make_random_world(is_crowded);
    world.seed = first_seed;

    int submitted = is_crowded ? 100 : 0;
    for (int ticks = 0; ticks < 200; ticks++) {
        unsigned channel = 1 + roll(world.channel_end - 1);
        if (!world.channels[channel].count && roll(2) == 0) {
            world_submit(channel, 1);
            submitted++;
        }
        if (roll(50) == 0)
            world_set_class(1 + roll(5), 1 + (int)roll(4), 1);
        play_a_tick();
    }

    for (int ticks = 0; play_a_tick(); ticks++)
        if (ticks > 20000)
            fail_msg("with seed %u, something waits for ever", first_seed);
    if (count_evictions() > 2 * submitted)
        fail_msg("with seed %u, preemption loops", first_seed);
}

TEST(policy_keeps_its_promises_through_random_workloads)
{
    int evictions = 0;
    for (unsigned first_seed = 1; first_seed <= 300; first_seed++) {
        simulate(first_seed);
        evictions += count_evictions();
    }
    assert_true(evictions > 300);
}
