// Where two of a queue's terms meet, or a term meets a call on one task.
#include <fcntl.h>
#include <poll.h>

#include "tests/support/support.h"

#define SHELL(script) WORDS("sh", "-c", (script))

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
