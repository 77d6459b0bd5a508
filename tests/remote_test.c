// A task on another node behaves as it would at home: its payloads, limits and streams.
#include <inttypes.h>

#include "tests/support/support.h"

TEST(spill_result_waits_for_room_at_home)
{
    start_two_nodes("--resources cpu=0 --set shared_memory=16M", "--resources cpu=1");
    weir_queue *queue = queue_open(.command = SHELL("head -c 3000000 /dev/zero; echo >> runs"));
    weir_task tasks[4];
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        tasks[i] = submit_text(queue, "");

    // Two fit. Once the third has come, a task that is sent after it has come too.
    EVENTUALLY(shell("test $(wc -l < runs) -ge 3") == 0);
    assert_shell(0, "", "weir run true");
    for (size_t i = 0; i < COUNT_OF(tasks); i++) {
        weir_result result;
        assert_int_equal(weir_wait_any(pool, WAIT_MAX_NS, &result, 1), 1);
        assert_int_equal(result.size, 3000000);
        assert_ok(weir_release(pool, result.task));
    }
}

TEST(spill_payloads_of_any_size_cross_a_broker_with_small_messages)
{
    assert_shell(0, "", "echo 'max_payload: 8192' > small.conf");
    broker_start("-c small.conf");
    node_start("a", "--resources cpu=0");
    node_start("b", "--resources cpu=2");

    static unsigned char input[20 * MIB];
    for (size_t i = 0; i < sizeof input; i++)
        input[i] = i % 251;

    weir_queue *queue = queue_open(.function = "echo");
    static const size_t sizes[] = {0, 1, 95, 96, 97, 191, 192, 193, 8192, MIB + 1, sizeof input};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        weir_task task;
        assert_ok(weir_submit(queue, input, sizes[i], &task));
        weir_result result = expect(task, WEIR_DONE);
        assert_int_equal(result.size, sizes[i]);
        assert_true(memcmp(result.data, input, sizes[i]) == 0);
    }
}

TEST(spill_task_keeps_its_id_retries_limits_and_dependencies)
{
    start_two_nodes("--resources cpu=0", "--resources cpu=2 --set grace=10ms");
    weir_result result = expect(submit_text(queue_open(.function = "own_id"), ""), WEIR_DONE);
    assert_int_equal(*(const weir_task *)result.data, result.task);

    result = expect(
        submit_text(queue_open(.function = "fail_with", .retries = 2, .retry_failures = true), "7"),
        WEIR_FAILED);
    assert_true(result.code == 7 && result.attempts == 3 && *(const int64_t *)result.data == 3);
    result =
        expect(submit_text(queue_open(.function = "crash_until", .retries = 1), "9"), WEIR_CRASHED);
    assert_true(result.code == SIGSEGV && result.attempts == 2 && arena->gauges[0].started == 2);
    assert_contains(result.message, "Segmentation fault");

    expect(submit_job(queue_open(.function = "job", .timeout_ns = 20 * MILLISECOND_NS),
                      (struct job){.gauge = 1, .held = true}),
           WEIR_TIMED_OUT);
    weir_task held = submit_job(queue_open(.function = "job", .needs = "cpu=2"),
                                (struct job){.gauge = 2, .held = true});
    EVENTUALLY(arena->gauges[2].running == 1);
    expect(submit_text(queue_open(.function = "echo", .deadline_ns = 20 * MILLISECOND_NS), ""),
           WEIR_MISSED_DEADLINE);
    assert_ok(weir_cancel(pool, held));
    expect(held, WEIR_CANCELLED);
    assert_false(process_exists(arena->gauges[2].pid));

    weir_queue *adder = queue_open(.function = "add_dependencies");
    weir_task after[3] = {
        submit_text(adder, ""),
        submit_text(queue_open(.function = "add_dependencies", .needs = "cpu=0"), "")};
    weir_task_options options = {.size = sizeof options, .after = after, .after_count = 2};
    assert_ok(weir_submit_with(adder, NULL, 0, &options, &after[2]));
    assert_int_equal(*(const int64_t *)expect(after[2], WEIR_DONE).data, 3);

    setenv("TEST_LIBRARY", task_library, true);
    assert_int_equal(run_for_number(queue_open(.function = "sum"), "6"), 21);
}

TEST(spill_command_runs_as_if_here)
{
    start_two_nodes("--resources cpu=0", "--resources cpu=2");
    assert_shell(3, "b 1 x\n",
                 "X=x weir run -- sh -c 'echo $WEIR_NODE $WEIR_ATTEMPT $X; test -f key && exit 3'");
    assert_shell(0, "out\nerr\n",
                 "weir run -- sh -c 'echo out; echo err >&2' > out 2> err; cat out err");
    assert_shell(0, "1\n2\n3\n", "weir run -- sh -c 'echo 1; echo 2 >&2; echo 3'");
    assert_shell(0, "", "seq 2000000 > big; cat big | weir run -- cat | cmp - big");
    assert_shell(1, "weir: cannot write its output: No space left on device\n",
                 "weir run -- echo lost > /dev/full");
    assert_shell(127, "weir: node \"b\": it has no command \"no-such-command\"\n",
                 "weir run -- no-such-command");
    assert_shell(127, "weir: node \"b\": it has no command \"no-such-command\"\n",
                 "weir run --gang 2 -- no-such-command");
    assert_shell(126, "weir: node \"b\": it cannot run \"./key\"\n",
                 "weir run --strategy spread -- ./key");
    assert_shell(0, "y\n", "weir run -- yes | head -1");
    assert_shell(0, "<1>\n<2>\n<3>\n",
                 "seq 3 > lines; while read n; do weir run -- sh -c \"sleep 0.05; echo '<$n>'\"; "
                 "done < lines");
    assert_shell_contains(
        9, "caught\n",
        "mkfifo up; weir run -- sh -c 'trap \"echo caught; exit 9\" TERM; echo > up; "
        "while sleep 0.01; do :; done' & cat up; kill $!; wait $!");
    assert_shell(0, "same\nerr\n",
                 "id=$(weir submit -- sh -c 'echo $WEIR_TASK; echo err >&2'); weir wait $id; weir "
                 "logs $id | sed s/$id/same/");

    weir_result result =
        expect(submit_text(queue_open(.command = WORDS("tr", "a-z", "A-Z")), "shout"), WEIR_DONE);
    assert_string_equal(result.data, "SHOUT");
}

TEST(spill_reader_that_stalls_holds_up_only_its_own_command)
{
    start_two_nodes("--resources cpu=0", "--resources cpu=2");
    int ends[2];
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    weir_task flood = submit_text(
        queue_open(.command = WORDS("yes"), .streams = (int[]){ends[0], ends[1], ends[1]}), "");
    close(ends[1]);

    EVENTUALLY(shell("weir why %" PRIu64 " | grep -q 'running: on node'", flood) == 0);
    for (int i = 0; i < 100; i++)
        assert_string_equal(run_for_node(queue_open(.function = "where")), "b");
    assert_ok(weir_cancel(pool, flood));
    expect(flood, WEIR_CANCELLED);
    close(ends[0]);
}

TEST(spill_preempted_task_has_met_its_deadline)
{
    start_two_nodes("--resources cpu=0", "--resources cpu=1 --set min_runtime=0");
    int64_t deadline_ns = 2 * SECOND_NS;
    weir_task task =
        submit_text(queue_open(.command = SHELL("test -e begun || { touch begun; sleep 600; }"),
                               .preemptible = true, .deadline_ns = deadline_ns),
                    "");
    int64_t end_ns = clock_now_ns() + deadline_ns;
    EVENTUALLY(access("begun", F_OK) == 0 && clock_now_ns() > end_ns);

    assert_shell(0, "", "weir submit --pool b --local --priority 9 sleep 600 > urgent");
    EVENTUALLY(report_number("status.counters.spills_refused") > 0);
    assert_shell(0, "", "weir cancel --pool b $(cat urgent)");
    expect(task, WEIR_DONE);
}
