// Caps, resources and fairness, with real processes.
#include <sched.h>

#include "tests/support/support.h"

static void submit_200_under_a_cap_of_3(void)
{
    assert_ok(weir_connect(NULL, &pool));
    weir_queue *queue = queue_open(.function = "job", .class_name = "capped", .cap = 3);

    weir_task tasks[200];
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        tasks[i] = submit_job(queue, (struct job){.duration_us = 200, .held = true});
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        expect(tasks[i], WEIR_DONE);
}

// Two of them have another environment, and so other workers and another channel.
TEST(cap_holds_across_four_submitters)
{
    pool_start("--resources cpu=8");
    pid_t children[4];
    for (int i = 0; i < 4; i++) {
        setenv("SUBMITTER", i < 2 ? "early" : "late", true);
        children[i] = child_start(submit_200_under_a_cap_of_3);
    }

    EVENTUALLY(arena->gauges[0].running == 3 &&
               report_number("status.classes.capped.queued") == 797);
    arena->gauges[0].open = true;
    for (int i = 0; i < 4; i++)
        child_join(children[i]);

    assert_int_equal(arena->gauges[0].peak, 3);
    assert_int_equal(arena->gauges[0].started, 800);
}

TEST(caps_change_live_and_the_lowest_wins)
{
    pool_start("--resources cpu=8 --cap live=0");
    weir_queue *queue = queue_open(.function = "job", .class_name = "live", .cap = 4);
    for (int i = 0; i < 5; i++)
        submit_job(queue, (struct job){.held = true});

    // A class at its cap holds up no other.
    run_for_number(queue_open(.function = "own_pid"), "");
    assert_int_equal(arena->gauges[0].started, 0);

    assert_shell(0, "", "weir cap live 2");
    EVENTUALLY(arena->gauges[0].running == 2);
    assert_shell(0, "", "weir cap live none");
    EVENTUALLY(arena->gauges[0].running == 4);
    assert_int_equal(report_number("status.classes.live.cap"), 4);

    // Lowering it ends nothing, but no task starts until the class is under it.
    assert_ok(weir_set_cap(pool, "live", 1));
    assert_int_equal(report_number("status.classes.live.running"), 4);
    weir_task last = 0;
    for (int i = 0; i < 100; i++)
        last = submit_job(queue, (struct job){.gauge = 1, .duration_us = 100});
    arena->gauges[0].open = true;
    expect(last, WEIR_DONE);
    assert_int_equal(arena->gauges[1].peak, 1);
}

TEST(resources_are_counted_exactly_and_taken_all_or_nothing)
{
    pool_start("--resources cpu=1,licence=3,memory=1G");
    weir_queue *tenths = queue_open(.function = "job", .needs = "cpu=0.1");
    weir_queue *licensed = queue_open(.function = "job", .needs = "cpu=0,licence=1,memory=400M");
    weir_task last = 0;
    for (int i = 0; i < 12; i++) {
        submit_job(tenths, (struct job){.gauge = 0, .held = true});
        last = submit_job(licensed, (struct job){.gauge = 1, .held = true});
    }

    EVENTUALLY(arena->gauges[0].running == 10 && arena->gauges[1].running == 2);
    assert_int_equal(report_number("status.resources.cpu.free"), 0);
    assert_int_equal(report_number("status.resources.licence.free"), 1);
    assert_int_equal(report_number("status.resources.memory.free"), 224 * MIB);

    arena->gauges[0].open = arena->gauges[1].open = true;
    expect(last, WEIR_DONE);
    EVENTUALLY(report_number("status.resources.cpu.free") == 1);
    assert_int_equal(arena->gauges[0].peak, 10);
    assert_int_equal(arena->gauges[1].peak, 2);
}

// Keeps a backlog for as long as it lives.
static void flood(void)
{
    assert_ok(weir_connect(NULL, &pool));
    weir_queue *queue = queue_open(.function = "job", .class_name = "flood");
    for (int i = 0; i < 1000; i++)
        submit_job(queue, (struct job){.duration_us = 500});

    for (weir_result result; weir_wait_any(pool, WEIR_FOREVER, &result, 1) == 1;) {
        weir_release(pool, result.task);
        submit_job(queue, (struct job){.duration_us = 500});
    }
}

TEST(no_queue_keeps_a_lease_while_another_waits)
{
    pool_start("--resources cpu=2 --cap flood=2 --set starvation_limit=50ms");
    pid_t flooder = child_start(flood);
    EVENTUALLY(arena->gauges[0].peak == 2);

    // In another class; in the same channel; in its class but another channel; needing every CPU.
    run_for_number(queue_open(.function = "own_pid"), "");
    run_for_number(queue_open(.function = "own_pid", .class_name = "flood"), "");
    run_for_number(queue_open(.function = "own_pid", .class_name = "flood", .needs = "cpu=0"), "");
    run_for_number(queue_open(.function = "own_pid", .needs = "cpu=2"), "");
    child_kill(flooder);
}

TEST(a_submitters_tasks_start_in_order)
{
    pool_start("--resources cpu=1 --set quantum=0");
    weir_queue *queues[] = {queue_open(.function = "job", .class_name = "odd"),
                            queue_open(.function = "job", .class_name = "even")};
    weir_task tasks[200];
    for (int i = 0; i < 200; i++)
        tasks[i] = submit_job(queues[i % 2], (struct job){.label = i});
    expect(tasks[198], WEIR_DONE);
    expect(tasks[199], WEIR_DONE);

    int next[] = {0, 1};
    for (int i = 0; i < 200; i++) {
        int label = arena->start_labels[i];
        assert_int_equal(label, next[label % 2]);
        next[label % 2] += 2;
    }
}

// With no ticks, nothing can make up for a wake-up that is not sent.
TEST(tiny_tasks_do_not_wait_behind_a_long_one)
{
    pool_start("--resources cpu=2 --set tick=1h");
    weir_queue *queue = queue_open(.function = "job");

    for (int round = 0; round < 200; round++) {
        arena->gauges[0].open = false;
        weir_task long_one = submit_job(queue, (struct job){.held = true});
        weir_task tiny[50];
        for (int i = 0; i <= round % 50; i++)
            tiny[i] = submit_job(queue, (struct job){.gauge = 1});
        for (int i = 0; i <= round % 50; i++)
            expect(tiny[i], WEIR_DONE);

        arena->gauges[0].open = true;
        expect(long_one, WEIR_DONE);
    }
}

// A waiter that misses its eventcount looks again after 200 ms, which would hide the loss; so the
// results are polled for, and it is the worker's wake-ups that are on trial. The gaps straddle its
// spin.
TEST(lone_tasks_at_the_edge_of_sleep_all_finish_unaided)
{
    pool_start("--resources cpu=1 --set tick=1h --set spin=2us");
    weir_queue *queue = queue_open(.function = "echo");
    long count = strtol(getenv("LONE_TASKS") ?: "1000000", NULL, 10);

    for (long i = 0; i < count; i++) {
        weir_task task = submit_text(queue, "");
        weir_result result;
        for (int64_t end_ns = clock_now_ns() + WAIT_MAX_NS; weir_wait(pool, task, 0, &result);
             sched_yield())
            assert_true(clock_now_ns() < end_ns);
        assert_ok(weir_release(pool, task));

        for (int64_t end_ns = clock_now_ns() + i * 37 % 4000; clock_now_ns() < end_ns;)
            continue;
    }
    assert_int_equal(report_number("status.counters.wakeups_repeated"), 0);
}

TEST(a_busy_pool_needs_no_step_by_the_scheduler)
{
    pool_start("--resources cpu=1 --set tick=1h");
    weir_queue *queue = queue_open(.function = "own_pid");
    for (int i = 0; i < 1000; i++)
        run_for_number(queue, "");

    // A dozen switches would not serve a hundred thousand tasks.
    pid_t scheduler = (pid_t)report_number("status.scheduler_pid");
    int64_t before = process_switches(scheduler);
    for (int i = 0; i < 100000; i++)
        run_for_number(queue, "");
    assert_in_range(process_switches(scheduler) - before, 0, 12);
}

TEST(workers_grow_with_demand_and_shrink_when_idle)
{
    pool_start("--resources cpu=20 --workers 2 --set workers_max=12 --set idle_timeout=50ms");
    assert_int_equal(report_number("status.workers.#"), 2);

    weir_queue *queue = queue_open(.function = "job");
    for (int i = 0; i < 20; i++)
        submit_job(queue, (struct job){.held = true});
    EVENTUALLY(arena->gauges[0].running == 12);

    arena->gauges[0].open = true;
    EVENTUALLY(arena->gauges[0].started == 20 && report_number("status.workers.#") == 2);
    assert_int_equal(arena->gauges[0].peak, 12);
}

static int64_t count_switches(const pid_t *processes, size_t count)
{
    int64_t switches = 0;
    for (size_t i = 0; i < count; i++)
        switches += process_switches(processes[i]);
    return switches;
}

static bool is_still_for_a_second(const pid_t *processes, size_t count)
{
    int64_t before = count_switches(processes, count);
    sleep(1);
    return count_switches(processes, count) == before;
}

TEST(sixty_four_idle_workers_neither_wake_nor_count_as_io_wait)
{
    pid_t processes[66] = {pool_start("--resources cpu=64 --workers 64")};
    weir_queue *queue = queue_open(.function = "job");
    for (int i = 0; i < 64; i++)
        submit_job(queue, (struct job){.held = true});
    EVENTUALLY(arena->gauges[0].running == 64);
    arena->gauges[0].open = true;

    // Nor does work that can never run keep the scheduler awake.
    queue_open(.function = "job", .actor = true, .needs = "gpu=1", .fail_if_infeasible = true);
    submit_job(queue_open(.function = "job", .needs = "cpu=65"), (struct job){0});

    processes[1] = (pid_t)report_number("status.scheduler_pid");
    const json_t *workers = report("status.workers");
    for (size_t i = 0; i < 64; i++)
        processes[2 + i] =
            (pid_t)json_integer_value(json_object_get(json_array_get(workers, i), "pid"));

    EVENTUALLY(is_still_for_a_second(processes, COUNT_OF(processes)));
    EVENTUALLY(shell("awk '/^procs_blocked/ { exit $2 >= 32 }' /proc/stat") == 0);
    expect(submit_job(queue, (struct job){0}), WEIR_DONE);
}

TEST(a_worker_is_replaced_after_its_quota_of_tasks)
{
    pool_start("--resources cpu=1");
    weir_queue *queue = queue_open(.function = "own_pid", .tasks_per_worker = 3);

    int64_t last = 0;
    for (int i = 0; i < 12; i++) {
        int64_t pid = run_for_number(queue, "");
        assert_int_equal(pid != last, i % 3 == 0);
        last = pid;
    }
}

TEST(a_worker_that_lingers_or_closes_its_descriptors_holds_nobody_up)
{
    pool_start("--resources cpu=1 --set spin=0");
    weir_queue *lingering = queue_open(.function = "linger_at_exit", .tasks_per_worker = 1);
    int64_t first = run_for_number(lingering, "");
    assert_int_not_equal(run_for_number(lingering, ""), first);

    weir_queue *closing = queue_open(.function = "close_descriptors");
    for (int i = 0; i < 100; i++)
        run_for_number(closing, "");
}

TEST(a_closed_queues_cap_is_lifted_once_its_tasks_have_finished)
{
    pool_start("");
    weir_queue *queue = queue_open(.function = "own_pid", .cap = 1);
    queue_open(.function = "own_pid");
    assert_ok(weir_release(pool, submit_text(queue, "")));
    submit_text(queue, "");
    weir_queue_close(queue);
    EVENTUALLY(json_is_null(report("status.classes.own_pid.cap")));
}
