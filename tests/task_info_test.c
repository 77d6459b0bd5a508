// weir_task_info(), and the sentences of weir_why().
#include <stdio.h>

#include "tests/support/support.h"

static void assert_waits(weir_task task, weir_reason reason)
{
    weir_info info = info_of(task);
    assert_int_equal(info.state, WEIR_WAITING);
    assert_int_equal(info.reason, reason);
    assert_int_equal(info.started_ns | info.ended_ns | info.status, 0);
}

static void assert_why(weir_task task, const char *expected)
{
    char *sentence;
    assert_ok(weir_why(pool, task, &sentence));
    assert_string_equal(sentence, expected);
    free(sentence);
}

static weir_task start_held_job(weir_queue *queue, int gauge)
{
    weir_task task = submit_job(queue, (struct job){.gauge = gauge, .held = true});
    EVENTUALLY(arena->gauges[gauge].running == 1);
    return task;
}

TEST(task_info_gives_each_reason_for_waiting)
{
    pool_start("--resources cpu=2 --cap paused=0");
    weir_queue *queue = queue_open(.function = "job");
    weir_queue *actor = queue_open(.function = "job", .actor = true);
    weir_task running = start_held_job(queue, 0);
    start_held_job(actor, 1);

    assert_waits(submit_text(actor, ""), WEIR_WAITS_FOR_ACTOR);
    assert_waits(submit_text(queue, ""), WEIR_WAITS_FOR_RESOURCES);
    assert_waits(submit_text(queue_open(.function = "job", .class_name = "paused"), ""),
                 WEIR_WAITS_FOR_CAP);
    assert_waits(submit_text(queue_open(.function = "job", .needs = "cpu=3"), ""),
                 WEIR_WAITS_INFEASIBLE);
    assert_waits(
        submit_text(queue_open(.function = "job", .needs = "cpu=0", .setup = "hang_in_setup"), ""),
        WEIR_WAITS_FOR_WORKER);

    weir_group group;
    weir_group_options bundles = {.size = sizeof bundles, .bundles = WORDS("cpu=1")};
    assert_ok(weir_group_create(pool, &bundles, &group));
    assert_waits(submit_text(queue_open(.function = "job", .group = group), ""),
                 WEIR_WAITS_FOR_GROUP);

    weir_task task;
    assert_ok(weir_reserve(queue, 8, NULL, &(void *){0}, &task));
    assert_waits(task, WEIR_WAITS_FOR_COMMIT);
    assert_int_equal(info_of(task).submitted_ns, 0);

    weir_task_options options = {.size = sizeof options, .after = &running, .after_count = 1};
    assert_ok(weir_submit_with(queue, "", 0, &options, &task));
    assert_waits(task, WEIR_WAITS_FOR_DEPENDENCY);
    assert_int_equal(info_of(task).awaited, running);
}

TEST(task_info_follows_a_command_through_a_retry_to_its_end)
{
    pool_start("--node here");
    const char *script = "test $WEIR_ATTEMPT = 2 || exit 1; touch ready; "
                         "until [ -e over ]; do sleep 0.01; done; exit 3";
    weir_queue *queue =
        queue_open(.command = WORDS("sh", "-c", script), .retries = 1, .retry_failures = true);

    int64_t before_ns = clock_now_ns();
    weir_task task = submit_text(queue, "");
    EVENTUALLY(access("ready", F_OK) == 0);
    weir_info running = info_of(task);
    int64_t seen_ns = clock_now_ns();
    assert_int_equal(running.state, WEIR_RUNNING);
    assert_int_equal(running.attempt, 2);
    assert_string_equal(running.node, "here");
    assert_in_range(running.submitted_ns, before_ns, running.started_ns - 1);
    assert_in_range(running.started_ns, before_ns, seen_ns);
    assert_int_equal(running.ended_ns | running.reason | running.status, 0);

    assert_int_equal(shell("touch over"), 0);
    expect(task, WEIR_FAILED);
    weir_info finished = info_of(task);
    assert_int_equal(finished.state, WEIR_FINISHED);
    assert_int_equal(finished.status, WEIR_FAILED);
    assert_int_equal(finished.attempt, 2);
    assert_string_equal(finished.node, "here");
    assert_int_equal(finished.started_ns, running.started_ns);
    assert_in_range(finished.ended_ns, seen_ns, clock_now_ns());

    assert_ok(weir_release(pool, task));
    assert_error(weir_task_info(pool, task, &finished), WEIR_ESTALE, "has expired");
}

TEST(task_info_has_the_times_of_a_detached_task_that_crashed_or_never_ran)
{
    pool_start("--cap paused=0");
    weir_task crashed = start_held_job(queue_open(.function = "job", .detached = true), 0);
    int64_t started_ns = info_of(crashed).started_ns;
    int64_t killed_ns = clock_now_ns();
    kill(arena->gauges[0].pid, SIGKILL);
    expect(crashed, WEIR_CRASHED);
    assert_int_equal(info_of(crashed).started_ns, started_ns);
    assert_in_range(info_of(crashed).ended_ns, killed_ns, clock_now_ns());

    for (int detached = 0; detached <= 1; detached++) {
        weir_task task = submit_text(
            queue_open(.command = WORDS("true"), .class_name = "paused", .detached = detached), "");
        int64_t cancelled_ns = clock_now_ns();
        assert_ok(weir_cancel(pool, task));
        weir_info info = info_of(task);
        assert_int_equal(info.status, WEIR_CANCELLED);
        assert_int_equal(info.started_ns, 0);
        assert_in_range(info.ended_ns, cancelled_ns, clock_now_ns());
    }
}

TEST(task_info_fills_a_struct_of_an_older_or_a_newer_size)
{
    pool_start("--cap paused=0");
    weir_task task = submit_text(queue_open(.function = "job", .class_name = "paused"), "");

    struct {
        weir_info info;
        uint64_t later;
    } larger = {.info.size = sizeof larger, .later = 7};
    assert_ok(weir_task_info(pool, task, &larger.info));
    assert_int_equal(larger.info.reason, WEIR_WAITS_FOR_CAP);
    assert_int_equal(larger.later, 0);

    weir_info smaller = {.size = offsetof(weir_info, attempt), .attempt = 7};
    assert_ok(weir_task_info(pool, task, &smaller));
    assert_int_equal(smaller.reason, WEIR_WAITS_FOR_CAP);
    assert_int_equal(smaller.attempt, 7);
    assert_error(weir_task_info(pool, task, &(weir_info){0}), WEIR_EINVAL, "weir_info.size is 0");
}

TEST(why_counts_those_ahead_at_higher_priorities_and_in_other_queues)
{
    pool_start("--cap c=0 --cap other=0");
    submit_text(queue_open(.function = "job", .class_name = "other", .priority = 9), "");

    weir_task first = submit_text(queue_open(.function = "job", .class_name = "c"), "");
    submit_text(queue_open(.function = "job", .class_name = "c", .detached = true), "");
    weir_task last =
        submit_text(queue_open(.function = "job", .class_name = "c", .priority = -1), "");
    weir_task third = submit_text(queue_open(.function = "job", .class_name = "c"), "");

    assert_why(first, "waiting: class \"c\" is paused (its cap is 0); 0 ahead");
    assert_why(third, "waiting: class \"c\" is paused (its cap is 0); 2 ahead");
    assert_why(last, "waiting: class \"c\" is paused (its cap is 0); 3 ahead");
}

TEST(why_counts_those_of_other_classes_that_will_get_the_resource_first)
{
    pool_start("--resources cpu=1,licence=1 --cap paused=0");
    start_held_job(queue_open(.function = "job", .needs = "licence=1"), 0);

    submit_text(queue_open(.function = "job", .class_name = "urgent", .priority = 1), "");
    submit_text(queue_open(.function = "job", .class_name = "paused", .priority = 1), "");
    submit_text(queue_open(.function = "job", .needs = "cpu=2", .priority = 1), "");
    submit_text(queue_open(.function = "job", .needs = "cpu=0,licence=1", .priority = 1), "");

    assert_why(submit_text(queue_open(.function = "job"), ""),
               "waiting: it needs cpu=1, and 0 of 1 is free; 1 ahead");
}
