// Values that many tasks read in place, here and on other nodes.
#include "tests/support/support.h"

static weir_task put_filled(size_t size, int byte)
{
    void *data;
    weir_task value;
    assert_ok(weir_put(pool, size, NULL, &data, &value));
    memset(data, byte, size);
    assert_ok(weir_commit(pool, value, size));
    return value;
}

static weir_task submit_on(weir_queue *queue, weir_task value)
{
    weir_task task;
    weir_task_options options = {.size = sizeof options, .after = &value, .after_count = 1};
    assert_ok(weir_submit_with(queue, NULL, 0, &options, &task));
    return task;
}

static int64_t sum_on(weir_queue *queue, weir_task value)
{
    weir_task task = submit_on(queue, value);
    int64_t sum = number_of(task);
    assert_ok(weir_release(pool, task));
    return sum;
}

static double memory_used(void)
{
    return report_number("status.shared_memory.used");
}

TEST(a_value_is_in_memory_once_and_lasts_while_a_task_needs_it)
{
    pool_start("--cap paused=0");
    weir_queue *queue = queue_open(.function = "sum_dependencies", .class_name = "paused");
    weir_task value = put_filled(8 * MIB, 3);
    weir_task tasks[20];
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        tasks[i] = submit_on(queue, value);
    assert_int_equal(expect(value, WEIR_DONE).size, 8 * MIB);
    assert_ok(weir_release(pool, value));
    assert_in_range(memory_used(), 8 * MIB, 9 * MIB);

    kill_scheduler();
    assert_ok(weir_set_cap(pool, "paused", WEIR_NO_CAP));
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        assert_int_equal(number_of(tasks[i]), 24 * MIB);
    assert_int_equal(weir_wait_any(pool, 0, &(weir_result){0}, 1), 0);
    EVENTUALLY(memory_used() < MIB);
}

TEST(no_task_can_change_a_value_or_a_result_here_or_on_another_node)
{
    start_two_nodes("", "");
    for (int is_away = 0; is_away <= 1; is_away++) {
        const char *on = is_away ? "b" : "a";
        weir_queue *writer = queue_open(.function = "write_to_dependency", .on = on);
        weir_queue *reader = queue_open(.function = "sum_dependencies", .on = on);
        static char ones[1000];
        weir_task result;
        assert_ok(weir_submit(queue_open(.function = "echo"), memset(ones, 1, sizeof ones),
                              sizeof ones, &result));

        weir_task needed[] = {put_filled(1, 1), put_filled(MIB, 1), result};
        int64_t sums[] = {1, MIB, sizeof ones};
        for (size_t i = 0; i < COUNT_OF(needed); i++) {
            assert_int_equal(expect(submit_on(writer, needed[i]), WEIR_CRASHED).code, SIGSEGV);
            assert_int_equal(sum_on(reader, needed[i]), sums[i]);
        }
    }
}

static void put_and_wait(void)
{
    assert_ok(weir_connect(NULL, &pool));
    submit_on(queue_open(.function = "sum_dependencies", .class_name = "paused"),
              put_filled(8 * MIB, 1));
    pause();
}

TEST(a_values_memory_comes_back_when_its_owner_dies)
{
    pool_start("--cap paused=0");
    pid_t owner = child_start(put_and_wait);
    EVENTUALLY(report_number("status.classes.paused.queued") == 1);
    assert_true(memory_used() > 8 * MIB);
    child_kill(owner);
    EVENTUALLY(memory_used() < MIB);
}

TEST(a_value_that_cannot_be_made_or_used_is_refused_with_the_cause)
{
    pool_start("--set shared_memory=16M");
    void *data;
    weir_task value, task;
    assert_error(weir_put(pool, 20 * MIB, NULL, &data, &value), WEIR_ELIMIT, "20MiB");
    assert_contains(weir_error_detail(), "client_memory");
    assert_error(weir_put(pool, SIZE_MAX, NULL, &data, &value), WEIR_ELIMIT, "any pool");
    weir_task_options options = {.size = sizeof options, .priority = 1};
    assert_error(weir_put(pool, 1, &options, &data, &value), WEIR_EINVAL, "does not run");

    assert_ok(weir_put(pool, 4 * MIB, NULL, &data, &value));
    assert_error(weir_put(pool, 4 * MIB, NULL, &data, &task), WEIR_EFULL, "no room");
    options = (weir_task_options){.size = sizeof options, .after = &value, .after_count = 1};
    weir_queue *queue = queue_open(.function = "sum_dependencies");
    assert_error(weir_submit_with(queue, "", 0, &options, &task), WEIR_EINVAL, "commit it first");
    assert_error(weir_commit(pool, value, 5 * MIB), WEIR_EINVAL, "more than");

    memset(data, 2, 10);
    assert_ok(weir_commit(pool, value, 10));
    assert_int_equal(sum_on(queue, value), 20);
    assert_int_equal(sum_on(queue, put_filled(0, 0)), 0);
    assert_error(
        weir_submit_with(queue_open(.function = "echo", .detached = true), "", 0, &options, &task),
        WEIR_EINVAL, "only on detached ones");
}

TEST(a_value_goes_to_another_node_once_and_is_dropped_there_with_its_release)
{
    start_two_nodes("--resources cpu=0", "");
    weir_queue *queues[] = {queue_open(.function = "sum_dependencies"),
                            queue_open(.function = "sum_dependencies", .actor = true)};
    weir_task value = put_filled(4 * MIB, 1);
    for (int i = 0; i < 20; i++)
        assert_int_equal(sum_on(queues[i % 2], value), 4 * MIB);
    assert_int_equal(report_number("status.counters.values_sent"), 1);

    // A new gateway there has none of them.
    assert_shell(0, "",
                 "kill -9 $(weir status --pool b --json | sed -n 's/.*\"gateway_pid\": "
                 "\\([0-9]*\\).*/\\1/p')");
    assert_int_equal(sum_on(queue_open(.function = "sum_dependencies", .retries = 5), value),
                     4 * MIB);

    static const char holds_it[] = "weir status --pool b --json | grep -Eq '\"used\": [0-9]{7}'";
    assert_int_equal(shell(holds_it), 0);
    assert_ok(weir_release(pool, value));
    EVENTUALLY(shell(holds_it) != 0);
}

TEST(a_node_with_little_room_keeps_more_values_than_fit_and_rejects_one_that_never_does)
{
    start_two_nodes("--resources cpu=0", "--set shared_memory=16M");
    weir_queue *queue = queue_open(.function = "sum_dependencies");
    weir_task values[8];
    for (int i = 0; i < 8; i++)
        values[i] = put_filled(2 * MIB, i);
    for (int i = 0; i < 16; i++)
        assert_int_equal(sum_on(queue, values[i % 8]), 2 * MIB * (i % 8));
    assert_int_equal(report_number("status.counters.values_sent"), 8);

    weir_task task = submit_on(queue, put_filled(20 * MIB, 1));
    assert_contains(expect(task, WEIR_NOT_STARTED).message, "client_memory");
    assert_int_equal(sum_on(queue, values[1]), 2 * MIB);
}

TEST(a_tasks_name_is_in_the_reports_and_the_journal_and_not_in_its_arguments)
{
    pool_start("--cap paused=0");
    weir_task task;
    weir_task_options options = {
        .size = sizeof options, .name = "f\xc3\xbcr \x1b", .arguments = WORDS("word")};
    weir_queue *queue =
        queue_open(.command = WORDS("echo"), .class_name = "paused", .detached = true);
    assert_ok(weir_submit_with(queue, NULL, 0, &options, &task));
    options.name = "\xff";
    assert_error(weir_submit_with(queue, NULL, 0, &options, &task), WEIR_EINVAL, "UTF-8");
    pool_stop("--keep");

    pool_start("--cap paused=none");
    assert_shell(0, "2\nword\n2\n2\n",
                 "weir wait 1; weir retry 1; weir wait 2; weir logs 2;"
                 "for h in '' --history; do weir tasks $h | grep -c 'f\xc3\xbcr .x1b'; done");

    options = (weir_task_options){.size = sizeof options, .name = "held"};
    assert_ok(weir_submit_with(queue_open(.function = "job"), &(struct job){.held = true},
                               sizeof(struct job), &options, &task));
    EVENTUALLY(arena->gauges[0].running == 1);
    assert_shell_contains(0, "\"task_name\": \"held\"", "weir status --json");
}
