// The death of each kind of process, and forks and namespaces, which confuse who has died.
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <sys/wait.h>

#include "tests/support/support.h"

static void signal_scheduler(int signal)
{
    pid_t scheduler = (pid_t)report_number("status.scheduler_pid");
    kill(scheduler, signal);
    EVENTUALLY(!process_exists(scheduler));
}

TEST(a_killed_workers_task_crashes_or_retries_and_its_place_comes_back)
{
    pool_start("--resources cpu=1");
    for (int retries = 0; retries <= 1; retries++) {
        struct gauge *gauge = &arena->gauges[retries];
        weir_task task = submit_job(queue_open(.function = "job", .retries = retries),
                                    (struct job){.gauge = retries, .held = true});
        EVENTUALLY(gauge->started == 1);
        kill(gauge->pid, SIGKILL);

        EVENTUALLY(!retries || gauge->started == 2);
        gauge->open = retries;
        assert_int_equal(expect(task, retries ? WEIR_DONE : WEIR_CRASHED).code,
                         retries ? 0 : SIGKILL);
    }
}

TEST(a_new_scheduler_carries_on_with_the_same_tasks_caps_and_handles)
{
    pool_start("--resources cpu=8");
    assert_ok(weir_set_cap(pool, "kept", 2));
    weir_queue *queue = queue_open(.function = "job", .class_name = "kept");
    weir_queue *detached = queue_open(.function = "job", .class_name = "kept", .detached = true);

    weir_task tasks[40];
    for (int i = 0; i < 40; i++)
        tasks[i] = submit_job(i % 2 ? queue : detached, (struct job){.held = true});
    EVENTUALLY(arena->gauges[0].running == 2);

    signal_scheduler(SIGKILL);
    signal_scheduler(SIGSTOP);
    assert_int_equal(report_number("status.classes.kept.queued"), 38);
    assert_int_equal(report_number("status.resources.cpu.free"), 6);
    assert_int_equal(report_number("status.counters.scheduler_restarts"), 2);

    arena->gauges[0].open = true;
    for (int i = 0; i < 40; i++)
        assert_int_equal(expect(tasks[i], WEIR_DONE).attempts, 1);
    assert_int_equal(arena->gauges[0].started, 40);
    assert_int_equal(arena->gauges[0].peak, 2);
}

TEST(schedulers_leave_no_descriptors_behind)
{
    pid_t keeper = pool_start("--workers 1");
    EVENTUALLY(json_is_string(report("status.workers.0.wakeups")));
    assert_shell(0, "", "ls /proc/%d/fd | wc -l > before", keeper);

    for (int i = 0; i < 20; i++)
        signal_scheduler(SIGKILL);
    report("status");
    EVENTUALLY(shell("test $(ls /proc/%d/fd | wc -l) -le $(cat before)", keeper) == 0);
}

TEST(a_stopped_worker_holds_up_only_its_own_task)
{
    pool_start("--resources cpu=1");
    weir_queue *queue = queue_open(.function = "own_pid");
    pid_t idle = (pid_t)run_for_number(queue, "");
    kill(idle, SIGSTOP);
    EVENTUALLY(shell("grep -q stopped /proc/%d/status", idle) == 0);
    assert_int_not_equal(run_for_number(queue, ""), idle);
    kill(idle, SIGCONT);

    weir_task task = submit_job(queue_open(.function = "job"), (struct job){.held = true});
    EVENTUALLY(arena->gauges[0].running == 1);
    kill(arena->gauges[0].pid, SIGSTOP);
    run_for_number(queue_open(.function = "own_pid", .needs = "cpu=0"), "");
    assert_int_equal(report_number("status.resources.cpu.free"), 0);

    arena->gauges[0].open = true;
    kill(arena->gauges[0].pid, SIGCONT);
    expect(task, WEIR_DONE);
    assert_int_equal(arena->gauges[0].started, 1);
}

static void submit_and_hang(void)
{
    assert_ok(weir_connect(NULL, &pool));
    weir_queue *queue = queue_open(.function = "job", .class_name = "doomed", .cap = 1);
    for (int i = 0; i < 5000; i++)
        submit_job(queue, (struct job){.held = true});

    // The child keeps the socket open, so only the pidfd can tell of our death.
    void *input;
    assert_ok(weir_reserve(queue, MIB, NULL, &input, &(weir_task){0}));
    pid_t child = fork();
    if (child > 0)
        arena->slots[0] = child;
    pause();
}

TEST(a_dead_clients_tasks_are_cancelled_and_its_memory_comes_back)
{
    pool_start("");
    pid_t client = child_start(submit_and_hang);
    EVENTUALLY(arena->slots[0] && arena->gauges[0].running == 1);
    child_kill(client);

    EVENTUALLY(report_number("status.shared_memory.used") == 0 && !report("status.classes.doomed"));
    kill((pid_t)arena->slots[0], SIGKILL);
    assert_false(process_exists(arena->gauges[0].pid));
    assert_int_equal(arena->gauges[0].started, 1);
}

static weir_queue *inherited_queue;

static void misuse_inherited_handle(void)
{
    weir_task task;
    weir_result result;
    assert_error(weir_submit(inherited_queue, "", 0, &task), WEIR_EFORKED, "weir_connect()");
    assert_int_equal(weir_wait_any(pool, 0, &result, 1), WEIR_EFORKED);
    assert_int_equal(weir_stop(pool, false), WEIR_EFORKED);

    char name[POOL_NAME_SIZE];
    snprintf(name, sizeof name, "%s", weir_pool_name(pool));
    weir_queue_close(inherited_queue);
    weir_disconnect(pool);

    assert_ok(weir_connect(name, &pool));
    run_for_number(queue_open(.function = "own_pid", .needs = "cpu=0"), "");
}

TEST(a_forked_child_gets_an_error_and_the_parent_is_unaffected)
{
    assert_ok(weir_launch(NULL, &pool));
    inherited_queue = queue_open(.function = "job");
    weir_task task = submit_job(inherited_queue, (struct job){.held = true});
    child_join(child_start(misuse_inherited_handle));

    arena->gauges[0].open = true;
    expect(task, WEIR_DONE);
}

static void be_pid_1_in_a_namespace(void)
{
    int gauge = (int)arena->slots[2]++;
    if (unshare(CLONE_NEWPID) < 0) {
        arena->slots[gauge] = -1;
        return;
    }

    pid_t child = fork();
    if (child > 0) {
        arena->slots[gauge] = child;
        int status;
        waitpid(child, &status, 0);
        _exit(status != 0);
    }

    assert_int_equal(getpid(), 1);
    assert_ok(weir_connect(NULL, &pool));
    expect(submit_job(queue_open(.function = "job"), (struct job){.gauge = gauge, .held = true}),
           WEIR_DONE);
}

TEST(of_two_clients_that_are_each_pid_1_only_the_dead_one_is_reclaimed)
{
    pool_start("--resources cpu=2");
    pid_t parents[2];
    for (int i = 0; i < 2; i++) {
        parents[i] = child_start(be_pid_1_in_a_namespace);
        EVENTUALLY(arena->slots[i] < 0 || (arena->slots[i] && arena->gauges[i].running == 1));
        if (arena->slots[i] < 0)
            skip(); // it takes root to make a namespace
    }

    kill((pid_t)arena->slots[0], SIGKILL);
    EVENTUALLY(!process_exists(arena->gauges[0].pid));
    arena->gauges[1].open = true;
    child_join(parents[1]);
}

static void assert_pool_ends(pid_t keeper, bool with_scheduler)
{
    pid_t descendant = (pid_t)run_for_number(queue_open(.function = "leave_descendant"), "");
    weir_task command =
        submit_text(queue_open(.command = WORDS("sh", "-c", "echo $$ > pid; exec sleep 600")), "");
    weir_task task = submit_job(queue_open(.function = "job"), (struct job){.held = true});
    EVENTUALLY(arena->gauges[0].running == 1 && shell("grep . pid") == 0);
    pid_t sleeper = (pid_t)strtol(shell_output, NULL, 10);
    pid_t scheduler = (pid_t)report_number("status.scheduler_pid");
    struct pollfd event = {.fd = weir_poll_fd(pool), .events = POLLIN};

    // Stopped, the keeper cannot start another.
    kill(arena->gauges[0].pid, SIGSTOP);
    kill(keeper, SIGSTOP);
    EVENTUALLY(shell("grep -q stopped /proc/%d/status", keeper) == 0);
    if (with_scheduler)
        kill(scheduler, SIGKILL);
    kill(keeper, SIGKILL);

    weir_result result;
    assert_error(weir_wait(pool, task, WEIR_FOREVER, &result), WEIR_ECLOSED, "has ended");
    assert_int_equal(weir_wait(pool, command, WEIR_FOREVER, &result), WEIR_ECLOSED);
    assert_int_equal(weir_wait_any(pool, WEIR_FOREVER, &result, 1), WEIR_ECLOSED);
    assert_int_equal(poll(&event, 1, WAIT_MAX_NS / MILLISECOND_NS), 1);
    EVENTUALLY(!process_exists(scheduler) && !process_exists(arena->gauges[0].pid) &&
               !process_exists(descendant) && !process_exists(sleeper));
}

static pid_t start_daemon(void)
{
    assert_shell(0, "", "weir start --resources cpu=4 --set idle_timeout=1h");
    assert_ok(weir_connect(NULL, &pool));
    return (pid_t)report_number("status.keeper_pid");
}

TEST(when_the_keeper_dies_every_waiter_is_told_and_nothing_is_left)
{
    assert_pool_ends(start_daemon(), false);
    assert_shell(0, "", "rmdir run");
}

TEST(when_the_scheduler_dies_with_it_exactly_one_of_many_starts_succeeds)
{
    assert_pool_ends(start_daemon(), true);
    assert_shell_contains(1,
                          "/socket\n"
                          "weir: no pool \"default\" is running; start one with: weir start\n",
                          "ls run/*/socket && weir status");
    assert_shell_contains(0, "already running",
                          "for i in 1 2 3 4 5 6; do (weir start && echo >> started) & done; wait;"
                          "test $(wc -l < started) = 1 && weir run -- true");
}

static void *launch(void *unused)
{
    return weir_launch(NULL, &pool) < 0 ? &pool : unused;
}

static void own_a_private_pool(void)
{
    pthread_t thread;
    void *failure;
    pthread_create(&thread, NULL, launch, NULL);
    pthread_join(thread, &failure);
    assert_null(failure);

    // The thread that launched it has gone, and we have no child to wait for.
    assert_int_equal(wait(NULL), -1);
    submit_job(queue_open(.function = "job"), (struct job){.held = true});
    arena->slots[0] = (int64_t)report_number("status.keeper_pid");
    pause();
}

TEST(a_private_pool_ends_with_its_owner_and_not_with_a_thread)
{
    pid_t owner = child_start(own_a_private_pool);
    EVENTUALLY(arena->slots[0] && arena->gauges[0].running == 1);
    child_kill(owner);

    EVENTUALLY(!process_exists((pid_t)arena->slots[0]));
    assert_false(process_exists(arena->gauges[0].pid));
    assert_shell(0, "", "rmdir run");
}
