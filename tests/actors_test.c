// Actors: their restarts, their names and the order of their calls.
#include "tests/support/support.h"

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

TEST(an_actors_failed_call_is_retried_before_its_next)
{
    pool_start("");
    weir_queue *queue =
        queue_open(.function = "fail_once", .actor = true, .retries = 1, .retry_failures = true);
    weir_task tasks[50];
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        tasks[i] = submit_job(queue, (struct job){.label = (int)i});

    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        assert_int_equal(expect(tasks[i], WEIR_DONE).attempts, 2);
    for (size_t i = 0; i < 2 * COUNT_OF(tasks); i++)
        assert_int_equal(arena->start_labels[i], i / 2);
}

TEST(on_another_node_an_actors_calls_wait_for_room_there_in_order)
{
    start_two_nodes("--resources cpu=0", "--resources cpu=1 --set shared_memory=16M");
    weir_queue *queue = queue_open(.function = "job", .actor = true);
    static struct job input[4 * MIB / sizeof(struct job)];
    weir_task tasks[12];
    for (size_t i = 0; i < COUNT_OF(tasks); i++) {
        *input = (struct job){.label = (int)i, .duration_us = 50000};
        assert_ok(weir_submit(queue, input, i % 3 == 2 ? sizeof *input : sizeof input, &tasks[i]));
    }

    for (size_t i = 0; i < COUNT_OF(tasks); i++) {
        expect(tasks[i], WEIR_DONE);
        assert_int_equal(arena->start_labels[i], i);
    }
}

TEST(on_another_node_a_deadline_runs_in_line_at_an_actor)
{
    start_two_nodes("--resources cpu=0", "--resources cpu=1");
    weir_task held = submit_job(queue_open(.function = "job", .actor = true, .actor_name = "busy"),
                                (struct job){.held = true});
    EVENTUALLY(arena->gauges[0].running == 1);
    assert_error(weir_signal(pool, held, SIGUSR1), WEIR_EINVAL, "is not a command");

    weir_queue *queue = queue_open(.function = "job", .actor = true, .actor_name = "busy",
                                   .deadline_ns = SECOND_NS / 2);
    expect(submit_job(queue, (struct job){0}), WEIR_MISSED_DEADLINE);
}
