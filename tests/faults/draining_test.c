// A worker is stopped after it has let go of a task, and before it has said so. The work that is to
// follow is then in no lane and with no worker, and must not be taken for none.
#include <fcntl.h>

#include "tests/faults/trap.h"

static struct fault_trap *trap;

static void start_pool_that_stops_a_worker_at(enum fault fault)
{
    trap = trap_open("weir-worker", SIGSTOP);
    trap->armed = fault;
    pool_start("--resources cpu=2");
}

static void drain(void)
{
    assert_shell(0, "", "weir stop --drain");
}

static void drain_and_open_the_gate(void)
{
    pid_t drainer = child_start(drain);
    EVENTUALLY(strcmp(json_string_value(report("status.state")), "draining") == 0);
    assert_shell(0, "", "touch gate");
    child_join(drainer);
    assert_int_not_equal(trap->victim, 0);
}

#define AT_THE_GATE "until [ -e gate ]; do sleep 0.01; done; "
#define FAILS_ONCE "sh", "-c", AT_THE_GATE "echo $WEIR_ATTEMPT; test $WEIR_ATTEMPT = 2"

TEST(a_drain_waits_for_the_dependent_of_a_stopped_worker)
{
    start_pool_that_stops_a_worker_at(FAULT_task_finished);
    weir_queue *queue = queue_open(.command = WORDS("sh", "-c", AT_THE_GATE));
    weir_task first = submit_text(queue, "");
    weir_task second;
    weir_task_options options = {.size = sizeof options, .after = &first, .after_count = 1};
    assert_ok(weir_submit_with(queue, "", 0, &options, &second));

    drain_and_open_the_gate();
    expect(second, WEIR_DONE);
}

TEST(a_drain_waits_for_the_retry_of_a_stopped_worker)
{
    start_pool_that_stops_a_worker_at(FAULT_task_handed_back);
    weir_task task = submit_text(
        queue_open(.command = WORDS(FAILS_ONCE), .retries = 1, .retry_failures = true), "");

    drain_and_open_the_gate();
    expect(task, WEIR_DONE);
}

TEST(a_closed_queue_keeps_its_streams_for_the_retry_of_a_stopped_worker)
{
    start_pool_that_stops_a_worker_at(FAULT_task_handed_back);
    int file = open("printed", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    weir_queue *queue = queue_open(.command = WORDS(FAILS_ONCE), .retries = 1,
                                   .retry_failures = true, .streams = (int[]){file, file, file});
    close(file);
    weir_task task = submit_text(queue, "");
    weir_queue_close(queue);

    assert_shell(0, "", "touch gate");
    expect(task, WEIR_DONE);
    assert_int_not_equal(trap->victim, 0);
    assert_shell(0, "1\n2\n", "cat printed");
}
