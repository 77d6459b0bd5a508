// Groups, their bundles, and gangs.
#include "tests/support/support.h"

static weir_group open_group(weir_group_options options)
{
    weir_group group;
    options.size = sizeof options;
    assert_ok(weir_group_create(pool, &options, &group));
    return group;
}

#define GROUP(...) open_group((weir_group_options){__VA_ARGS__})

TEST(pending_and_infeasible_actors_and_groups_are_in_the_demand)
{
    pool_start("--resources cpu=2");
    run_for_number(queue_open(.function = "own_pid", .actor = true), "");
    queue_open(.function = "own_pid", .actor = true, .needs = "gpu=1");
    weir_group group = GROUP(.bundles = WORDS("cpu=1", "cpu=1"));

    // All or nothing.
    assert_int_equal(weir_group_wait(pool, group, 0), WEIR_EAGAIN);
    assert_int_equal(report_number("status.resources.cpu.free"), 1);
    assert_int_equal(report_number("demand.actors.#"), 1);
    assert_int_equal(report_number("demand.actors.0.needs.gpu"), 1);
    assert_string_equal(json_string_value(report("demand.actors.0.state")), "infeasible");
    assert_string_equal(json_string_value(report("demand.groups.0.state")), "pending");

    weir_group_options options = {.size = sizeof options, .bundles = WORDS("cpu=1"), .min = 2};
    assert_error(weir_group_create(pool, &options, &(weir_group){0}), WEIR_EINVAL, "minimum of 2");
    weir_queue_options too_large = {
        .size = sizeof too_large, .command = WORDS("true"), .needs = "cpu=2", .group = group};
    assert_error(weir_queue_open(pool, &too_large, &(weir_queue *){0}), WEIR_EINVAL,
                 "more than its bundle has");
}

TEST(removing_a_group_twice_ends_its_work_and_frees_everything)
{
    pool_start("--resources cpu=2,gpu=1");
    weir_group group = GROUP(.bundles = WORDS("cpu=1,gpu=1", "cpu=1"));
    assert_int_equal(weir_group_wait(pool, group, WAIT_MAX_NS), 2);

    weir_queue *actor = queue_open(.function = "own_pid", .actor = true, .restarts = 9,
                                   .needs = "gpu=1", .group = group);
    pid_t pid = (pid_t)run_for_number(actor, "");
    weir_queue *queue = queue_open(.function = "job", .group = group, .bundle = 1, .retries = 9);
    weir_task tasks[] = {submit_job(queue, (struct job){.held = true}),
                         submit_job(queue, (struct job){0})};
    EVENTUALLY(arena->gauges[0].running == 1);
    kill_scheduler();
    assert_int_equal(report_number("status.resources.cpu.free"), 0);

    assert_ok(weir_group_remove(pool, group));
    assert_ok(weir_group_remove(pool, group));
    expect(tasks[0], WEIR_CANCELLED);
    assert_contains(expect(tasks[1], WEIR_CANCELLED).message, "its group was removed");
    expect(submit_text(actor, ""), WEIR_CANCELLED);
    assert_int_equal(weir_group_wait(pool, group, 0), WEIR_ENOENT);

    run_for_number(queue_open(.function = "own_pid", .needs = "cpu=2,gpu=1"), "");
    assert_false(process_exists(pid));
}

TEST(an_elastic_group_loses_its_surplus_and_grows_back)
{
    pool_start("--resources cpu=3 --set min_runtime=50ms");
    weir_group group = GROUP(.bundles = WORDS("", "", ""), .min = 1, .preemptible = true);
    weir_queue *actor =
        queue_open(.function = "own_pid", .actor = true, .group = group, .bundle = 2);
    int64_t first_life = run_for_number(actor, "");

    weir_task claimant =
        submit_job(queue_open(.function = "job", .priority = 1), (struct job){.held = true});
    EVENTUALLY(arena->gauges[0].running == 1);
    assert_int_equal(weir_group_wait(pool, group, 0), 2);
    assert_false(process_exists((pid_t)first_life));

    // Being preempted is not one of the actor's deaths.
    arena->gauges[0].open = true;
    expect(claimant, WEIR_DONE);
    assert_int_not_equal(run_for_number(actor, ""), first_life);
}

TEST(a_gang_starts_together_and_each_member_knows_its_rank)
{
    pool_start("--resources cpu=3");
    assert_shell(0, "0/3\n1/3\n2/3\n",
                 "weir run --gang 3 -- sh -c 'echo $WEIR_RANK/$WEIR_SIZE >> ranks;"
                 "until [ $(wc -l < ranks) = 3 ]; do sleep 0.01; done'; sort ranks");
    assert_shell(0, "012.\n",
                 "weir run --gang 5 --min 2 -- printenv WEIR_RANK | sort | tr -d '\\n'; echo .");
    assert_shell(4, "", "weir run --gang 2 -- sh -c '[ $WEIR_RANK = 1 ] && exit 4; sleep 600'");
    assert_shell(0, "",
                 "weir run --gang 3 --after $(weir submit --after $(weir submit -- sleep 0.1) -- "
                 "true) -- true");
    assert_shell(125, "weir: --min 3 is more than the gang's size, 2\n",
                 "weir run --gang 2 --min 3 -- true");
    assert_shell(125, "weir: infeasible: its group needs cpu=4, and the pool has 3\n",
                 "weir run --gang 4 --fail-if-infeasible -- true");
    EVENTUALLY(report_number("status.resources.cpu.free") == 3);
}
