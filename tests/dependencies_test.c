// Tasks that wait for other tasks.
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

    assert_shell_contains(0, "waiting: it depends on task", "weir why %llu",
                          (unsigned long long)newer);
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

TEST(a_deadline_runs_while_a_task_waits_for_another)
{
    pool_start("--cap paused=0");
    weir_task never = submit_text(queue_open(.function = "echo", .class_name = "paused"), "");
    weir_queue *queue = queue_open(.function = "echo", .deadline_ns = SECOND_NS);

    weir_task task;
    weir_task_options options = {.size = sizeof options, .after = &never, .after_count = 1};
    assert_ok(weir_submit_with(queue, "", 0, &options, &task));
    expect(task, WEIR_MISSED_DEADLINE);
}
