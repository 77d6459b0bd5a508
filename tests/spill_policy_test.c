// The decisions between hosts, with made-up nodes and a made-up clock.
#include "base/error.h"
#include "policy/autoscale.h"
#include "policy/spill.h"
#include "tests/support/support.h"

#define CPUS(cpu) ((struct amounts){.of[RESOURCE_CPU] = (int64_t)((cpu)*AMOUNT_ONE)})
#define BOTH(cpu, gpu) \
    ((struct amounts){.of[RESOURCE_CPU] = (cpu)*AMOUNT_ONE, .of[RESOURCE_GPU] = (gpu)*AMOUNT_ONE})

static struct view heard(struct amounts total, struct amounts free, struct amounts load)
{
    struct view view = {0};
    view_hear(&view, &total, &free, &load);
    return view;
}

// The first view is the local node's if the strategy lets that compete. Returns the index, or -1.
static int choose(struct amounts needs, enum strategy strategy, bool is_feasible_here,
                  const struct view *views, int count)
{
    static unsigned seed = 1;
    struct prospect prospects[64];
    for (int i = 0; i < count; i++)
        prospects[i] = (struct prospect){.view = &views[i],
                                         .node = (void *)&views[i],
                                         .is_local = i == 0 && strategy == STRATEGY_HYBRID,
                                         .may_wait = true};
    struct choice choice =
        spill_choose(&needs, strategy, is_feasible_here, prospects, count, &seed);
    return choice.node ? (int)((const struct view *)choice.node - views) : -1;
}

TEST(spill_policy_hybrid_leaves_a_node_that_is_half_full)
{
    struct view views[] = {heard(CPUS(2), CPUS(1), CPUS(0)), heard(CPUS(2), CPUS(1.5), CPUS(0))};
    assert_int_equal(choose(CPUS(1), STRATEGY_HYBRID, true, views, 2), 1);

    views[0] = heard(CPUS(2), CPUS(1.1), CPUS(0));
    views[1] = heard(CPUS(2), CPUS(2), CPUS(0));
    for (int i = 0; i < 20; i++)
        assert_int_equal(choose(CPUS(1), STRATEGY_HYBRID, true, views, 2), 0);
}

TEST(spill_policy_free_node_wins_over_a_full_one_whatever_their_scores)
{
    struct view views[] = {heard(BOTH(10, 1), BOTH(10, 0), CPUS(0)),
                           heard(BOTH(10, 1), BOTH(1, 1), CPUS(0))};
    assert_int_equal(choose(BOTH(1, 1), STRATEGY_HYBRID, true, views, 2), 1);
    assert_int_equal(choose(BOTH(1, 1), STRATEGY_SPILL, false, views, 2), 1);
}

TEST(spill_policy_gpu_node_comes_last_but_before_a_full_one)
{
    struct view views[] = {heard(BOTH(8, 1), BOTH(8, 1), CPUS(0)),
                           heard(CPUS(8), CPUS(4), CPUS(0))};
    assert_int_equal(choose(CPUS(1), STRATEGY_SPILL, true, views, 2), 1);
    views[1] = heard(CPUS(8), CPUS(0), CPUS(0));
    assert_int_equal(choose(CPUS(1), STRATEGY_SPILL, false, views, 2), 0);
}

TEST(spill_policy_only_infeasible_work_goes_to_a_full_node)
{
    struct view views[] = {heard(CPUS(1), CPUS(1), CPUS(0)), heard(CPUS(8), CPUS(0), CPUS(0))};
    assert_int_equal(choose(CPUS(2), STRATEGY_SPILL, true, views, 2), -1);
    assert_int_equal(choose(CPUS(2), STRATEGY_SPILL, false, views, 2), 1);
    assert_int_equal(choose(CPUS(9), STRATEGY_SPILL, false, views, 2), -1);
}

TEST(spill_policy_load_and_not_count_decides)
{
    struct amounts small = {0};
    struct amounts huge = {0};
    spill_add_load(&small, &CPUS(0.5), 3);
    spill_add_load(&huge, &CPUS(8), 1);
    struct view views[] = {heard(CPUS(8), CPUS(6), huge), heard(CPUS(8), CPUS(6), small)};
    assert_int_equal(choose(CPUS(1), STRATEGY_SPILL, true, views, 2), 1);

    spill_add_load(&huge, &CPUS(1e9), UINT64_MAX);
    views[0] = heard(CPUS(8), CPUS(8), huge);
    assert_int_equal(choose(CPUS(1), STRATEGY_SPILL, true, views, 1), -1);
}

TEST(spill_policy_counts_its_own_tasks_at_once_and_only_once)
{
    struct view view = heard(CPUS(4), CPUS(3), CPUS(0));
    int sent = 0;
    for (; choose(CPUS(1), STRATEGY_SPILL, true, &view, 1) == 0; sent++)
        view_count(&view, &CPUS(1), 1, 1);
    assert_int_equal(sent, 3);

    // The next heartbeat shows them running, and then one of them comes back.
    view_hear(&view, &CPUS(4), &CPUS(0), &CPUS(0));
    view_count(&view, &CPUS(1), -1, -1);
    assert_int_equal(view_room(&view).of[RESOURCE_CPU], AMOUNT_ONE);
}

TEST(spill_policy_picks_at_random_among_the_best_fifth)
{
    struct view views[20];
    for (int i = 0; i < 20; i++)
        views[i] = heard(CPUS(100), CPUS(i + 1), CPUS(0));

    unsigned chosen = 0;
    for (int round = 0; round < 200; round++)
        chosen |= 1U << choose(CPUS(1), STRATEGY_SPILL, true, views, 20);
    assert_int_equal(chosen, 0xfU << 16);
}

TEST(spill_policy_keeps_what_would_start_here_before_the_trip_is_over)
{
    struct pace stuck = {0};
    pace_add(&stuck, SECOND_NS, 0);
    assert_int_equal(pace_keeps(&stuck, 2 * MILLISECOND_NS), 0);

    struct pace brisk = {0};
    pace_add(&brisk, SECOND_NS, 1.0 / 1024);
    pace_add(&brisk, NEVER_NS, 0);
    assert_int_equal(pace_keeps(&brisk, 2048 * MICROSECOND_NS), 2001);

    assert_int_equal(spill_depth(1, 1, 10 * MILLISECOND_NS, MILLISECOND_NS), 1);
    assert_int_equal(spill_depth(4, 4, 10 * MICROSECOND_NS, MILLISECOND_NS), 5);
    assert_int_equal(spill_depth(4, 1, 10 * MICROSECOND_NS, MILLISECOND_NS), 4);
    assert_int_equal(spill_depth(4, 4, 10 * MILLISECOND_NS, MILLISECOND_NS), 3);
}

TEST(spill_policy_places_the_hardest_bundles_first)
{
    struct site sites[] = {{.room = BOTH(3, 1), .has_gpus = true, .is_local = true},
                           {.room = CPUS(1)}};
    struct site *homes[2];
    const struct amounts *bundles[] = {&CPUS(1), &CPUS(3)};
    assert_true(spill_place_bundles(STRATEGY_STRICT_SPREAD, bundles, 2, sites, 2, homes));
    assert_true(homes[0] == &sites[1] && homes[1] == &sites[0]);

    // One that grows stays with its first bundles.
    struct site begun[] = {{.room = CPUS(0), .bundle_count = 1}, {.room = CPUS(8)}};
    assert_false(spill_place_bundles(STRATEGY_STRICT_PACK, bundles, 1, begun, 2, homes));
    assert_true(spill_place_bundles(STRATEGY_PACK, bundles, 1, begun, 2, homes));
}

static int nodes_for(struct amounts node, struct work_item *items, int count,
                     struct vacancy vacancy, int max)
{
    struct vacancy vacancies[16] = {vacancy};
    return autoscale_count(&node, items, count, vacancies, 1, max);
}

TEST(spill_policy_autoscaler_packs_the_demand_into_nodes)
{
    struct vacancy none = {0};
    struct work_item mixed[] = {{.needs = CPUS(1), .count = 2},
                                {.needs = CPUS(3), .count = 2},
                                {.needs = BOTH(1, 1), .count = 9}};
    assert_int_equal(nodes_for(CPUS(4), mixed, 3, none, 10), 2);
    assert_int_equal(
        nodes_for(CPUS(4), mixed, 3, (struct vacancy){.room = CPUS(4), .is_scaled = true}, 10), 1);
    assert_int_equal(
        nodes_for(CPUS(4), &(struct work_item){.needs = CPUS(1), .count = 1000000}, 1, none, 10),
        10);

    struct work_item apart = {
        .needs = CPUS(1), .count = 3, .apart_from = 1, .fits_in_anywhere = true};
    assert_int_equal(nodes_for(CPUS(8), &apart, 1, (struct vacancy){.room = CPUS(8)}, 10), 2);
    assert_int_equal(autoscale_rest_ns(3, SECOND_NS), 8 * SECOND_NS);
    assert_int_equal(autoscale_rest_ns(99, SECOND_NS), 600 * SECOND_NS);
}

TEST(spill_policy_selectors_mean_the_same_however_they_are_spaced)
{
    static const struct {
        const char *selector;
        bool selects;
    } cases[] = {{"", true},
                 {"n1", true},
                 {"n", false},
                 {"n2 | n1", true},
                 {"zone=a", true},
                 {"zone=ab", false},
                 {"one=a", false},
                 {" ,zone = b|a,, disk != hdd , ", true},
                 {"disk!=ssd|hdd", false},
                 {"rack!=1", true},
                 {"rack=1", false},
                 {"n1,zone=b", false}};

    char labels[LABELS_SIZE];
    struct placement placement;
    assert_ok(placement_parse_labels("\xef\xbb\xbfzone = a , disk=ssd\r\n", labels));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(placement_parse(NULL, cases[i].selector, FOR_QUEUES, &placement), 0);
        if (placement_selects(placement.selector, "n1", labels) != cases[i].selects)
            fail_msg("%s", cases[i].selector);
    }

    for (const char *const *bad = WORDS("=", "a=", "a|", "!a", "a=b=c", "a|b=c", "a!b", "\xff");
         *bad; bad++)
        assert_int_equal(placement_parse(NULL, *bad, FOR_QUEUES, &placement), WEIR_EINVAL);
    assert_int_equal(placement_parse_labels("zone", labels), WEIR_EINVAL);
}
