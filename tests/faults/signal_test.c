// The scheduler dies after it has passed a signal on, and before it has said so. Its successor sees
// the same request.
#include <stdio.h>

#include "tests/faults/trap.h"

static struct fault_trap *trap;

static weir_task start_command(const char *script)
{
    trap = trap_open("weir-scheduler", SIGKILL);
    pool_start("--resources cpu=1");

    weir_task task = submit_text(queue_open(.command = WORDS("sh", "-c", script)), "");
    EVENTUALLY(access("ready", F_OK) == 0);
    return task;
}

static size_t count_hits(void)
{
    char hits[64];
    FILE *file = fopen("hits", "re");
    size_t count = fread(hits, 1, sizeof hits, file);
    fclose(file);
    return count;
}

TEST(a_signal_is_delivered_once_wherever_the_scheduler_dies)
{
    const enum fault faults[] = {FAULT_request_read, FAULT_signal_left, FAULT_request_handled,
                                 FAULT_request_answered};
    weir_task task = start_command("trap 'echo >> hits' USR1; trap exit USR2; touch hits ready; "
                                   "while :; do :; done");

    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        // After its answer it may die later than the call returns.
        trap->victim = 0;
        trap->armed = faults[i];
        assert_ok(weir_signal(pool, task, SIGUSR1));
        EVENTUALLY(trap->victim && report_number("status.counters.scheduler_restarts") == i + 1);
        EVENTUALLY(count_hits() > i);
    }

    assert_ok(weir_signal(pool, task, SIGUSR2));
    expect(task, WEIR_DONE);
    assert_int_equal(count_hits(), COUNT_OF(faults));
}

TEST(a_signal_that_has_ended_its_task_is_not_called_late_by_the_next_scheduler)
{
    weir_task task = start_command("touch ready; while :; do :; done");
    trap->armed = FAULT_request_handled;
    assert_ok(weir_signal(pool, task, SIGKILL));
    assert_int_not_equal(trap->victim, 0);
    assert_int_equal(expect(task, WEIR_CRASHED).code, SIGKILL);
}
