// A child of the scheduler writes each long report. Here it is stopped before it has begun.
#include "tests/faults/trap.h"

enum { TASKS = 10000 };

static void list_every_task(void)
{
    weir_disconnect(pool);
    assert_ok(weir_connect(NULL, &pool));
    assert_int_equal(report_number("tasks.#"), TASKS);
}

static pid_t ask_and_stop_the_writer(struct fault_trap *trap)
{
    trap->victim = 0;
    trap->armed = FAULT_report_begun;
    pid_t asker = child_start(list_every_task);
    EVENTUALLY(trap->victim);
    return asker;
}

TEST(a_long_report_is_written_outside_the_loop_and_outlives_whoever_writes_it)
{
    struct fault_trap *trap = trap_open("weir-scheduler", SIGSTOP);
    pool_start("--cap c=0");
    weir_queue *paused = queue_open(.command = WORDS("true"), .class_name = "c");
    for (int i = 0; i < TASKS; i++)
        submit_text(paused, "");

    pid_t scheduler = (pid_t)report_number("status.scheduler_pid");
    pid_t asker = ask_and_stop_the_writer(trap);
    assert_int_not_equal(trap->victim, scheduler);
    child_join(asker);
    assert_false(process_exists(trap->victim));

    asker = ask_and_stop_the_writer(trap);
    kill(scheduler, SIGKILL);
    child_join(asker);
    EVENTUALLY(!process_exists(trap->victim));
}
