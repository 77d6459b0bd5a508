// Where two of a queue's terms meet, or a term meets a call on one task.
#include <fcntl.h>
#include <poll.h>

#include "tests/support/support.h"

#define SHELL(script) WORDS("sh", "-c", (script))

// If it is started again, it succeeds at once.
#define IGNORES_USR1 "trap '' USR1; test -e begun || { touch begun; sleep 600; }"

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

TEST(signals_that_come_together_all_reach_the_command)
{
    pool_start("");
    weir_task task = submit_text(
        queue_open(.command = SHELL("trap 'touch one' USR1; trap 'touch two' USR2; echo $PPID > w; "
                                    "mv w worker; until [ -e one -a -e two ]; do :; done")),
        "");
    EVENTUALLY(shell("cat worker") == 0);

    pid_t worker = (pid_t)strtol(shell_output, NULL, 10);
    kill(worker, SIGSTOP);
    for (const int *signal = (int[]){SIGUSR1, SIGSTOP, SIGUSR2, SIGCONT, 0}; *signal; signal++)
        assert_ok(weir_signal(pool, task, *signal));
    kill(worker, SIGCONT);
    expect(task, WEIR_DONE);
}

TEST(a_signalled_command_is_not_retried_when_its_worker_dies)
{
    pool_start("");
    weir_task task = submit_text(
        queue_open(.command = SHELL("trap 'kill -9 $PPID' USR1; test ! -e begun || exit 0; "
                                    "touch begun; while :; do sleep 0.01; done"),
                   .retries = 1),
        "");
    EVENTUALLY(access("begun", F_OK) == 0);
    assert_ok(weir_signal(pool, task, SIGUSR1));
    assert_int_equal(expect(task, WEIR_CRASHED).attempts, 1);
}

TEST(a_signalled_command_is_not_started_again_after_a_preemption)
{
    pool_start("--resources cpu=1 --set min_runtime=0");
    weir_task task =
        submit_text(queue_open(.command = SHELL(IGNORES_USR1), .preemptible = true), "");
    EVENTUALLY(access("begun", F_OK) == 0);
    assert_ok(weir_signal(pool, task, SIGUSR1));
    assert_shell(0, "", "weir run --priority 9 true");
    expect(task, WEIR_CANCELLED);
}

TEST(a_closed_queue_lets_go_of_its_streams_though_a_task_changed_priority)
{
    pool_start("--cap paused=0");
    int ends[2];
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    weir_queue *queue = queue_open(.command = WORDS("true"), .class_name = "paused",
                                   .streams = (int[]){ends[1], ends[1], ends[1]});
    close(ends[1]);
    weir_task task = submit_text(queue, "");
    assert_ok(weir_set_priority(pool, task, 5));
    weir_queue_close(queue);

    assert_ok(weir_set_cap(pool, "paused", WEIR_NO_CAP));
    expect(task, WEIR_DONE);
    EVENTUALLY(poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, 0) == 1);
    close(ends[0]);
}

// ---- On another node ----------------------------------------------------------------------------

static void start_two_nodes(const char *origins_options, const char *targets_options)
{
    broker_start("");
    node_start("a", origins_options);
    node_start("b", targets_options);
}

TEST(terms_away_a_result_waits_for_room_at_home)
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
        assert_int_equal(weir_wait_any(pool, PATIENCE_NS, &result, 1), 1);
        assert_int_equal(result.size, 3000000);
        assert_ok(weir_release(pool, result.task));
    }
}

TEST(terms_away_an_actors_calls_wait_for_room_there_in_order)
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

TEST(terms_away_a_deadline_runs_in_line_at_an_actor)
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

TEST(terms_away_a_preempted_task_has_met_its_deadline)
{
    start_two_nodes("--resources cpu=0", "--resources cpu=1 --set min_runtime=0");
    int64_t deadline_ns = 2 * SECOND_NS;
    weir_task task = submit_text(
        queue_open(.command = SHELL(IGNORES_USR1), .preemptible = true, .deadline_ns = deadline_ns),
        "");
    int64_t end_ns = clock_now_ns() + deadline_ns;
    EVENTUALLY(access("begun", F_OK) == 0 && clock_now_ns() > end_ns);

    assert_shell(0, "", "weir submit --pool b --local --priority 9 sleep 600 > urgent");
    EVENTUALLY(report_number("status.counters.spills_refused") > 0);
    assert_shell(0, "", "weir cancel --pool b $(cat urgent)");
    expect(task, WEIR_DONE);
}

TEST(terms_away_a_signalled_command_is_not_retried_when_the_gateway_dies)
{
    start_two_nodes("--resources cpu=0", "--resources cpu=1");
    weir_task task = submit_text(queue_open(.command = SHELL(IGNORES_USR1), .retries = 1), "");
    EVENTUALLY(access("begun", F_OK) == 0);
    assert_ok(weir_signal(pool, task, SIGUSR1));
    kill((pid_t)report_number("status.cluster.gateway_pid"), SIGKILL);
    assert_int_equal(expect(task, WEIR_CRASHED).attempts, 1);
}
