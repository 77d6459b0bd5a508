// The policy's rules, against a made-up clock.
#include "tests/support/support.h"
#include "tests/support/world.h"

#define PLAIN(cpu, gpu) CHANNEL(cpu, gpu, .priority = 0)

TEST(policy_reaches_a_cap_and_never_passes_it)
{
    world_open(&world_settings, 8, 0);
    world_set_class(1, 3, 1);
    for (int i = 0; i < 4; i++)
        world_submit(CHANNEL(1, 0, .class = 1), 200);

    for (int done = 0; done < 797; done++) {
        unsigned channel = 1 + done % 4;
        assert_true(world_free(RESOURCE_CPU) == 5);
        while (world_running(channel) == 0)
            channel = channel % 4 + 1;
        world_finish(world_lease_of(channel));
        world_advance(MILLISECOND_NS);
    }
}

TEST(policy_lets_blocked_tasks_past_the_soft_cap_with_back_off)
{
    world_open(&world_settings, 8, 0);
    unsigned channel = PLAIN(8, 0);
    world_submit(channel, 3);

    for (int tenths = 0; tenths <= 30; tenths++) {
        assert_int_equal(world_running(channel), 1 + (tenths >= 10) + (tenths >= 30));
        world_block(world_lease_of(channel), true);
        world_advance(100 * MILLISECOND_NS);
    }
}

TEST(policy_has_no_soft_cap_for_tasks_without_a_cpu)
{
    world_open(&world_settings, 1, 3);
    unsigned channel = PLAIN(0, 1);
    world_submit(channel, 3);
    assert_int_equal(world_running(channel), 3);
}

TEST(policy_gives_a_free_cpu_to_the_class_that_has_none)
{
    world_open(&world_settings, 3, 0);
    unsigned f = PLAIN(1, 0);
    unsigned g = PLAIN(1, 0);
    world_submit(f, 2);
    world_queue(f, 3);
    world_submit(g, 1);
    assert_int_equal(world_running(g), 1);
}

TEST(policy_lends_a_blocked_tasks_cpu_and_nothing_else)
{
    world_open(&world_settings, 8, 4);
    unsigned parent = PLAIN(1, 1);
    unsigned cpus = PLAIN(8, 0);
    unsigned gpus = PLAIN(0, 4);
    world_submit(parent, 1);
    world_submit(cpus, 2);
    world_submit(gpus, 1);
    assert_int_equal(policy_explain(world.policy, cpus).free, 7 * AMOUNT_ONE);

    world_block(world_lease_of(parent), true);
    assert_int_equal(world_running(cpus), 1);
    assert_int_equal(policy_explain(world.policy, gpus).free, 3 * AMOUNT_ONE);

    // It takes the CPU back at once, and the borrower starts no further task.
    world_block(world_lease_of(parent), false);
    world_finish(world_lease_of(cpus));
    assert_int_equal(world_running(cpus), 0);
    assert_int_equal(policy_explain(world.policy, cpus).free, 7 * AMOUNT_ONE);
}

TEST(policy_finds_a_deadlock_and_only_a_deadlock)
{
    world_open(&world_settings, 4, 0);
    world_set_class(1, 2, 1);
    unsigned channel = PLAIN(1, 0);
    world_submit(channel, 3);

    struct obstacle cause;
    struct wait waits[] = {{1, false, channel}, {2, true, 1}};
    assert_int_equal(policy_find_deadlock(world.policy, waits, 1, &cause), -1);
    assert_int_equal(policy_find_deadlock(world.policy, waits, 2, &cause), 0);
    assert_int_equal(cause.kind, OBSTACLE_CAP);

    world_set_class(1, 0, 1);
    assert_int_equal(policy_find_deadlock(world.policy, waits, 2, &cause), -1);
}

static uint64_t devices_for(double gpu)
{
    unsigned channel = PLAIN(0, gpu);
    world_submit(channel, 1);
    return world_running(channel) ? world.leases[world_lease_of(channel)].devices : 0;
}

TEST(policy_puts_whole_needs_on_the_lowest_gpus_and_fractions_on_the_fullest)
{
    world_open(&world_settings, 1, 4);
    assert_int_equal(devices_for(0.5), 1);
    assert_int_equal(devices_for(0.75), 2);
    assert_int_equal(devices_for(0.25), 2);
    assert_int_equal(devices_for(2), 4 | 8);
    assert_int_equal(devices_for(0.75), 0);
}

TEST(policy_starts_a_large_task_within_the_starvation_limit)
{
    world_open(&world_settings, 4, 0);
    unsigned small = PLAIN(1, 0);
    unsigned large = PLAIN(4, 0);
    world_submit(small, 1000000);
    world_submit(large, 1);

    int64_t start_ns = world.now_ns;
    for (unsigned lease = 0; !world_running(large); lease++) {
        if (world.now_ns - start_ns < SECOND_NS)
            assert_int_equal(world_running(small), 4);
        assert_true(world.now_ns - start_ns < 1200 * MILLISECOND_NS);
        if (world.leases[1 + lease % 4].channel)
            world_finish(1 + lease % 4);
        world_advance(25 * MILLISECOND_NS);
    }
}

TEST(policy_leaves_the_cpus_to_others_while_work_waits_for_a_gpu)
{
    world_open(&world_settings, 4, 1);
    unsigned urgent = CHANNEL(1, 1, .priority = 10);
    unsigned humble = PLAIN(1, 0);
    world_submit(urgent, 3);
    world_advance(10 * SECOND_NS);
    world_submit(CHANNEL(1, 1, .priority = 10), 1);
    world_advance(10 * SECOND_NS);

    world_submit(humble, 10);
    assert_int_equal(world_running(humble), 3);
}

TEST(policy_holds_nothing_for_work_that_only_an_actors_end_could_fit)
{
    world_open(&world_settings, 2, 0);
    world_submit(CHANNEL(1, 0, .is_actor = true), 1);
    world_submit(PLAIN(2, 0), 1);
    world_advance(10 * SECOND_NS);

    unsigned small = PLAIN(1, 0);
    world_submit(small, 1);
    assert_int_equal(world_running(small), 1);
}

TEST(policy_holds_nothing_for_work_that_needs_what_is_pinned_or_blocked)
{
    for (int blocked = 0; blocked <= 1; blocked++) {
        world_open(&world_settings, 4, 2);
        for (int i = 0; i < 2; i++)
            world_submit(CHANNEL(1, 0.6, .is_actor = !blocked), 1);
        world_block(1, blocked);
        world_block(2, blocked);
        world_submit(PLAIN(1, 0.5), 1);
        world_advance(10 * SECOND_NS);
        assert_int_not_equal(devices_for(0.3), 0);
    }
}

TEST(policy_holds_for_urgent_work_that_has_one_lease_and_is_passed_over_for_another)
{
    world_open(&world_settings, 4, 0);
    unsigned large = CHANNEL(2, 0, .priority = 1);
    world_submit(large, 1);
    world_submit(PLAIN(1, 0), 1000000);
    world_submit(large, 1);

    for (unsigned ticks = 0; world_running(large) < 2; ticks++) {
        assert_in_range(ticks, 0, 50);
        if (world.leases[2 + ticks % 2].channel)
            world_finish(2 + ticks % 2);
        world_advance(25 * MILLISECOND_NS);
    }
}

TEST(policy_shares_by_weight_and_dominant_resource)
{
    world_open(&world_settings, 8, 0);
    world_set_class(1, POLICY_NO_CAP, 3);
    unsigned heavy = PLAIN(1, 0);
    unsigned light = PLAIN(1, 0);
    world_submit(light, 1000);
    world_submit(heavy, 1000);
    for (unsigned lease = 0; lease < 32; lease++) {
        world_advance(25 * MILLISECOND_NS);
        world_finish(1 + lease % 8);
    }
    assert_int_equal(world_running(heavy), 6);

    // With four of six GPUs, and eight of twelve CPUs, each has two thirds of what it needs most.
    world_open(&world_settings, 12, 6);
    unsigned by_gpu = PLAIN(1, 1);
    unsigned by_cpu = PLAIN(2, 0);
    world_queue(by_gpu, 100);
    world_submit(by_cpu, 100);
    assert_int_equal(world_running(by_gpu), 4);
    assert_int_equal(world_running(by_cpu), 4);
}

static unsigned run_victim(double gpu, int priority)
{
    unsigned channel = CHANNEL(0, gpu, .preemptible = true, .priority = priority);
    world_submit(channel, 1);
    return channel;
}

static unsigned claim(double gpu)
{
    unsigned claimant = CHANNEL(0, gpu, .priority = 100);
    world_submit(claimant, 1);
    world_advance(2 * SECOND_NS);
    return claimant;
}

TEST(policy_chooses_victims_by_size_as_the_mode_says)
{
    for (enum victim_order order = 0; order <= EVICT_SMALLER_SHARE_FIRST; order++) {
        world_open_with_order(order, 1, 3);
        unsigned small = run_victim(1, 0);
        unsigned large = run_victim(2, 0);
        claim(1);

        bool larger_goes = order == EVICT_LARGER_FIRST || order == EVICT_LARGER_SHARE_FIRST;
        assert_int_equal(world.channels[large].evicted, larger_goes);
        assert_int_equal(world.channels[small].evicted, !larger_goes);
    }
}

TEST(policy_keeps_the_pending_order_in_every_victim_order)
{
    for (unsigned trial = 0; trial < 8; trial++) {
        world_open_with_order(trial / 2, 1, 2);
        unsigned older = CHANNEL(1, 1 + trial % 2, .preemptible = true);
        unsigned newer = CHANNEL(1, 2 - trial % 2, .preemptible = true);
        world_queue(older, 1);
        world_submit(newer, 1);
        assert_int_equal(world_running(older), 1);
    }
}

TEST(policy_takes_a_groups_surplus_before_another_groups_minimum)
{
    world_open_with_order(EVICT_LARGER_FIRST, 1, 3);
    unsigned a = world_group(
        (struct channel_terms){.needs = world_amounts(0, 1), .preemptible = true}, 2, 2);
    unsigned b = world_group(
        (struct channel_terms){.needs = world_amounts(0, 0.5), .preemptible = true}, 2, 1);
    world_settle();

    assert_int_equal(world_running(claim(0.5)), 1);
    assert_int_equal(world.channels[a].reserved, 2);
    assert_int_equal(world.channels[b].reserved, 1);

    // With no surplus left, a group goes whole.
    assert_int_equal(world_running(claim(1)), 1);
    assert_int_equal(world.channels[a].reserved, 0);
}

TEST(policy_takes_the_lower_priority_first_in_every_victim_order)
{
    for (unsigned trial = 0; trial < 8; trial++) {
        world_open_with_order(trial / 2, 1, 3);
        unsigned low = run_victim(1 + trial % 2, 0);
        unsigned higher = run_victim(2 - trial % 2, 5);
        claim(1);
        assert_int_equal(world.channels[low].evicted, 1);
        assert_int_equal(world.channels[higher].evicted, 0);
    }
}

TEST(policy_preempts_only_what_it_may_and_no_more_than_helps)
{
    world_open_with_order(EVICT_SMALLER_FIRST, 1, 5);
    unsigned small = run_victim(1, 0);
    unsigned large = run_victim(2, 0);
    unsigned equal = run_victim(1, 100);
    world_submit(PLAIN(0, 1), 1);

    world_submit(CHANNEL(0, 4, .priority = 100), 1);
    world_submit(CHANNEL(0, 2, .priority = 100), 1);
    world_advance(900 * MILLISECOND_NS);
    assert_int_equal(world.channels[large].evicted, 0);

    world_advance(100 * MILLISECOND_NS);
    assert_int_equal(world.channels[large].evicted, 1);
    assert_int_equal(world.channels[small].evicted + world.channels[equal].evicted, 0);
}

TEST(policy_holds_what_one_victim_frees_while_another_is_slow)
{
    world_open_with_order(EVICT_LARGER_FIRST, 1, 2);
    unsigned quick = CHANNEL(0, 1, .preemptible = true, .nested = true);
    world_submit(quick, 1);
    unsigned slow = run_victim(1, 0);
    world_advance(2 * SECOND_NS);
    unsigned claimant = CHANNEL(0, 2, .priority = 100);
    world_submit(claimant, 1);
    world_advance(MILLISECOND_NS);

    world_finish(world_lease_of(quick));
    for (int ticks = 0; ticks < 100; ticks++)
        world_advance(25 * MILLISECOND_NS);
    world_finish(world_lease_of(slow));

    assert_int_equal(world_running(claimant), 1);
    assert_int_equal(world.channels[quick].started + world.channels[slow].started, 2);
    assert_int_equal(world.channels[quick].evicted + world.channels[slow].evicted, 2);
}

TEST(policy_ends_the_overdrawn_then_the_retriable_then_the_newest)
{
    struct memory_user users[] = {
        {.size = 480 * MIB, .started_ns = 1},
        {.size = 130 * MIB, .asked_size = MIB, .started_ns = 2},
        {.size = 120 * MIB, .retriable = true, .started_ns = 3},
        {.size = GIB, .asked_size = GIB, .retriable = true, .started_ns = 5},
        {.size = GIB, .asked_size = GIB, .retriable = true, .started_ns = 4},
        {.size = GIB, .asked_size = GIB, .started_ns = 6},
        {.size = KIB, .retriable = true, .started_ns = 7},
    };
    for (int first = 0; first < 7; first++)
        assert_int_equal(policy_choose_for_memory(users + first, 7 - first, GIB),
                         first < 6 ? 0 : -1);
}
