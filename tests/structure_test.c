// Dependencies, actors and groups, with real processes.
#include <stdio.h>

#include "tests/support/support.h"

static int try_after(weir_queue *queue, const weir_task *after, size_t count, weir_task *task)
{
    weir_task_options options = {.size = sizeof options, .after = after, .after_count = count};
    return weir_submit_with(queue, "1", 2, &options, task);
}

static weir_task submit_after(weir_queue *queue, const weir_task *after, size_t count)
{
    weir_task task;
    assert_ok(try_after(queue, after, count, &task));
    return task;
}

static int64_t number_of(weir_task task)
{
    return *(const int64_t *)expect(task, WEIR_DONE).data;
}

static void kill_scheduler(void)
{
    pid_t scheduler = (pid_t)report_number("status.scheduler_pid");
    kill(scheduler, SIGKILL);
    EVENTUALLY(!process_exists(scheduler));
}

TEST(a_dependent_holds_nothing_and_reads_results_that_were_released)
{
    pool_start("--resources cpu=2 --cap first=0 --set retain_tasks=1");
    weir_queue *add = queue_open(.function = "add_dependencies");
    weir_queue *detached = queue_open(.function = "add_dependencies", .detached = true);
    weir_task older = submit_after(detached, NULL, 0);
    weir_task newer =
        submit_after(queue_open(.function = "add_dependencies", .class_name = "first"), NULL, 0);

    // Each is one more than the two before it.
    for (int i = 0; i < 30; i++) {
        weir_task next = submit_after(add, (weir_task[]){older, newer}, 2);
        assert_ok(weir_release(pool, older));
        older = newer;
        newer = next;
    }

    assert_shell(0, "waiting: it depends on task", "weir why %llu", (unsigned long long)newer);
    assert_int_equal(report_number("demand.shapes.0.backlog"), 31);
    kill_scheduler();
    for (int i = 0; i < 5; i++)
        number_of(submit_after(detached, NULL, 0));

    assert_ok(weir_set_cap(pool, "first", WEIR_NO_CAP));
    assert_int_equal(number_of(newer), 4356617);
}

TEST(a_dependent_fails_as_soon_as_any_dependency_does)
{
    pool_start("--resources cpu=2");
    weir_queue *add = queue_open(.function = "add_dependencies");
    weir_task after[] = {submit_job(queue_open(.function = "job"), (struct job){.held = true}),
                         submit_text(queue_open(.function = "fail_with"), "3")};
    weir_task child = submit_after(add, after, 2);
    weir_task grandchild = submit_after(add, &child, 1);
    expect(grandchild, WEIR_DEPENDENCY_FAILED);
    assert_contains(expect(child, WEIR_DEPENDENCY_FAILED).message, "whose status is: failed");

    assert_error(try_after(add, &(weir_task){12345}, 1, &child), WEIR_ESTALE, "task 12345");
    assert_error(try_after(queue_open(.function = "echo", .detached = true), after, 1, &child),
                 WEIR_EINVAL, "only on detached");
    assert_shell(0, "a\nb\n",
                 "a=$(weir submit -- sh -c 'sleep 0.1; echo a > f'); b=$(weir submit --after $a -- "
                 "sh -c 'echo b >> f');"
                 "weir run --after $a,$b -- cat f");
}

TEST(an_actor_with_four_restarts_counts_to_ten_five_times)
{
    pool_start("");
    weir_queue *actor =
        queue_open(.function = "count_to_ten", .actor = true, .restarts = 4, .retries = 1);
    weir_task tasks[53];
    for (int i = 0; i < 53; i++)
        tasks[i] = submit_text(actor, "");

    for (int i = 0; i < 50; i++)
        assert_int_equal(number_of(tasks[i]), 1 + i % 10);
    for (int i = 50; i < 53; i++)
        assert_contains(expect(tasks[i], WEIR_ACTOR_DIED).message, "after 4 restarts");
    expect(submit_text(actor, ""), WEIR_ACTOR_DIED);
}

static void count_on_the_named_actor(void)
{
    weir_queue *actor;
    weir_queue_options options = {
        .size = sizeof options, .actor_name = "counter", .function = "count"};
    assert_ok(weir_connect(NULL, &pool));
    assert_ok(weir_queue_open(pool, &options, &actor));
    for (int i = 0; i < 100; i++)
        run_for_number(actor, "");

    options.actor_name = "nobody";
    assert_error(weir_queue_open(pool, &options, &actor), WEIR_ENOENT, "no actor \"nobody\"");
}

TEST(a_named_actor_is_shared_and_holds_its_needs_until_its_last_queue_closes)
{
    pool_start("--resources cpu=1 --set idle_timeout=0");
    weir_queue *actor =
        queue_open(.function = "count", .setup = "start_counting", .actor_name = "counter");
    EVENTUALLY(arena->slots[0] == 1);
    weir_task waiting = submit_text(queue_open(.function = "own_pid"), "");

    child_join(child_start(count_on_the_named_actor));
    kill_scheduler();
    assert_int_equal(number_of(submit_text(actor, "")), 201);
    assert_int_equal(report_number("status.resources.cpu.free"), 0);
    assert_int_equal(weir_wait(pool, waiting, 0, &(weir_result){0}), WEIR_EAGAIN);

    // Its result has not been released.
    weir_queue_close(actor);
    expect(waiting, WEIR_DONE);
}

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
    assert_int_equal(weir_group_wait(pool, group, PATIENCE_NS), 2);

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
    assert_shell(0, "012.",
                 "weir run --gang 5 --min 2 -- printenv WEIR_RANK | sort | tr -d '\\n'; echo .");
    assert_shell(4, "", "weir run --gang 2 -- sh -c '[ $WEIR_RANK = 1 ] && exit 4; sleep 600'");
    assert_shell(0, "",
                 "weir run --gang 3 --after $(weir submit --after $(weir submit -- sleep 0.1) -- "
                 "true) -- true");
    assert_shell(125, "--min 3 is more than the gang's size", "weir run --gang 2 --min 3 -- true");
    assert_shell(125, "its group needs cpu=4, and the pool has 3",
                 "weir run --gang 4 --fail-if-infeasible -- true");
    EVENTUALLY(report_number("status.resources.cpu.free") == 3);
}
