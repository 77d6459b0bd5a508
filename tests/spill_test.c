// Tasks between real pools, through a real broker.
#include <errno.h>
#include <inttypes.h>
#include <signal.h>

#include "base/limits.h"
#include "tests/support/support.h"

static void start_pair(const char *first, const char *second)
{
    broker_start("");
    node_start("a", first);
    node_start("b", second);
}

static void assert_next_runs_on_joining_node(weir_queue *queue)
{
    weir_task next = submit_text(queue, "");
    char *why = NULL;
    EVENTUALLY((free(why), weir_why(pool, next, &why) == 0 && strstr(why, "cap")));
    free(why);

    node_start("b", "--resources cpu=1");
    assert_string_equal(expect(next, WEIR_DONE).data, "b");
}

TEST(spill_task_at_operators_cap_runs_on_a_node_that_joins)
{
    broker_start("");
    node_start("a", "--resources cpu=4 --cap f=1");
    weir_queue *queue = queue_open(.function = "where", .class_name = "f");
    submit_job(queue, (struct job){.held = true});
    EVENTUALLY(arena->gauges[0].running == 1);
    assert_next_runs_on_joining_node(queue);
}

TEST(spill_task_at_soft_cap_does_not_wait_out_the_backoff)
{
    broker_start("");
    node_start("a",
               "--resources cpu=1 --cap never=0 --set cap_backoff=10h --set cap_backoff_max=10h");
    submit_text(queue_open(.command = WORDS("weir", "run", "--local", "--class", "never", "true"),
                           .class_name = "f"),
                "");
    EVENTUALLY(shell("weir status | grep -q blocked") == 0);
    assert_next_runs_on_joining_node(queue_open(.function = "where", .class_name = "f"));
}

TEST(spill_infeasible_task_warns_once_and_waits_for_a_node_that_fits)
{
    broker_start("");
    node_start("a", "--resources cpu=1");
    weir_task task = submit_text(queue_open(.function = "where", .needs = "cpu=12"), "");
    EVENTUALLY(log_contains("is infeasible"));

    node_start("b", "--resources cpu=8");
    assert_shell(0, "infeasible: it needs cpu=12, and this node has 1; other nodes: 1 too small",
                 "weir why %" PRIu64, task);
    expect(submit_text(
               queue_open(.function = "where", .needs = "cpu=12", .fail_if_infeasible = true), ""),
           WEIR_INFEASIBLE);
    assert_string_equal(
        run_for_node(queue_open(.function = "where", .needs = "cpu=8", .fail_if_infeasible = true)),
        "b");

    node_start("c", "--resources cpu=12");
    assert_string_equal(expect(task, WEIR_DONE).data, "c");
    assert_shell(0, "2\n", "cat run/*/log | grep -c 'is infeasible'");
}

TEST(spill_shares_a_burst_among_three_nodes)
{
    start_pair("--resources cpu=1", "--resources cpu=1");
    node_start("c", "--resources cpu=1");

    weir_task tasks[100];
    weir_queue *queue = queue_open(.function = "where");
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        tasks[i] = submit_job(queue, (struct job){.duration_us = 100000});

    int counts[3] = {0};
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        counts[*(const char *)expect(tasks[i], WEIR_DONE).data - 'a']++;
    for (int node = 0; node < 3; node++)
        assert_in_range(counts[node], 25, 50);
    assert_int_equal(arena->gauges[0].peak, 3);
}

TEST(spill_never_multiplies_a_clients_cap)
{
    start_pair("--resources cpu=1", "--resources cpu=1");
    node_start("c", "--resources cpu=1");

    weir_task tasks[300];
    weir_queue *queue = queue_open(.function = "job", .cap = 2);
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        tasks[i] = submit_job(queue, (struct job){.duration_us = i % 7 * 300, .held = i < 3});

    EVENTUALLY(arena->gauges[0].running == 2);
    assert_shell(0, "is at its cap (2 of 2 running)", "weir why %" PRIu64, tasks[10]);
    arena->gauges[0].open = true;
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        expect(tasks[i], WEIR_DONE);
    assert_int_equal(arena->gauges[0].peak, 2);
}

// Each fills its cap with tasks that are on the other's node.
TEST(spill_two_pools_with_the_same_client_cap_do_not_block_each_other)
{
    start_pair("--resources cpu=2", "--resources cpu=2");
    submit_job(queue_open(.function = "job", .cap = 1, .on = "b"), (struct job){.held = true});
    node_use("b");
    submit_job(queue_open(.function = "job", .cap = 1, .on = "a"), (struct job){.held = true});
    EVENTUALLY(arena->gauges[0].running == 2);
}

TEST(spill_leaves_gpu_nodes_for_last_but_not_idle)
{
    start_pair("--resources cpu=0", "--resources cpu=1,gpu=1");
    node_start("c", "--resources cpu=1");

    weir_queue *queue = queue_open(.function = "where");
    weir_task first = submit_job(queue, (struct job){.held = true});
    EVENTUALLY(arena->gauges[0].running == 1);
    assert_string_equal(run_for_node(queue), "b");
    arena->gauges[0].open = true;
    assert_string_equal(expect(first, WEIR_DONE).data, "c");
}

TEST(spill_task_in_line_on_a_full_node_moves_to_one_that_joins)
{
    start_pair("--resources cpu=0", "--resources cpu=1");
    weir_queue *queue = queue_open(.function = "where");
    submit_job(queue, (struct job){.held = true});
    EVENTUALLY(arena->gauges[0].running == 1);

    weir_task task = submit_text(queue, "");
    EVENTUALLY(
        shell("weir why %" PRIu64 " | grep 'waiting: on node \"b\", it needs cpu=1'", task) == 0);
    node_start("c", "--resources cpu=1");
    weir_result result = expect(task, WEIR_DONE);
    assert_string_equal(result.data, "c");
    assert_int_equal(result.attempts, 1);
}

// With a heartbeat a minute apart, "a" still believes that "b" is empty.
TEST(spill_refusal_by_a_full_node_costs_no_attempt)
{
    start_pair("--resources cpu=1", "--resources cpu=1 --set heartbeat=1m");
    weir_queue *queue = queue_open(.function = "where");
    node_use("b");
    weir_queue *own = queue_open(.function = "job", .strategy = "local");
    node_use("a");
    submit_job(queue, (struct job){.held = true});
    EVENTUALLY(arena->gauges[0].running == 1);
    assert_string_equal(run_for_node(queue), "b");

    submit_job(own, (struct job){.gauge = 1, .held = true});
    EVENTUALLY(arena->gauges[1].running == 1);
    weir_task task = submit_text(queue, "");
    EVENTUALLY(report_number("status.counters.spills_refused") >= 1);

    arena->gauges[0].open = true;
    weir_result result = expect(task, WEIR_DONE);
    assert_string_equal(result.data, "a");
    assert_int_equal(result.attempts, 1);
}

TEST(spill_strategies_and_selectors_choose_the_node)
{
    start_pair("--resources cpu=2 --set labels=zone=east",
               "--resources cpu=2 --set 'labels= zone = west, disk=ssd'");
    node_start("c", "--resources cpu=2 --set labels=zone=west");

    assert_string_equal(run_for_node(queue_open(.function = "where")), "a");
    assert_string_equal(run_for_node(queue_open(.function = "where", .on = "c")), "c");
    assert_string_equal(run_for_node(queue_open(.function = "where", .on = "a")), "a");
    assert_string_equal(run_for_node(queue_open(.function = "where", .on = "disk=ssd|nvme")), "b");
    assert_string_equal(run_for_node(queue_open(.function = "where", .on = "zone=west,disk!=ssd")),
                        "c");
    assert_string_equal(
        run_for_node(queue_open(.function = "where", .on = "b", .strategy = "prefer")), "b");
    assert_in_range(*run_for_node(queue_open(.function = "where", .on = "z", .strategy = "prefer")),
                    'a', 'c');
    expect(submit_text(queue_open(.function = "where", .on = "z", .fail_if_infeasible = true), ""),
           WEIR_INFEASIBLE);

    int seen = 0;
    weir_queue *spread = queue_open(.function = "where", .strategy = "spread");
    for (int i = 0; i < 30 && seen != 7; i++)
        seen |= 1 << (*run_for_node(spread) - 'a');
    assert_int_equal(seen, 7);

    weir_queue *hybrid = queue_open(.function = "where", .strategy = "hybrid");
    EVENTUALLY(strcmp(run_for_node(hybrid), "a") == 0);
    submit_job(hybrid, (struct job){.held = true});
    EVENTUALLY(arena->gauges[0].running == 1);
    EVENTUALLY(strcmp(run_for_node(queue_open(.function = "where", .strategy = "hybrid")), "a") !=
               0);
}

TEST(spill_never_takes_local_work)
{
    start_pair("--resources cpu=1", "--resources cpu=4");
    weir_queue *queue = queue_open(.function = "where", .strategy = "local");
    submit_job(queue, (struct job){.held = true});
    weir_task task = submit_text(queue, "");
    EVENTUALLY(arena->gauges[0].running == 1);

    assert_string_equal(run_for_node(queue_open(.function = "where")), "b");
    arena->gauges[0].open = true;
    assert_string_equal(expect(task, WEIR_DONE).data, "a");
    assert_shell(125, "infeasible", "weir run --local --fail-if-infeasible --needs cpu=2 true");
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
    start_pair("--resources cpu=0", "--resources cpu=2 --set grace=10ms");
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
    start_pair("--resources cpu=0", "--resources cpu=2");
    assert_shell(3, "b 1 x",
                 "X=x weir run -- sh -c 'echo $WEIR_NODE $WEIR_ATTEMPT $X; test -f key && exit 3'");
    assert_shell(0, "out\nerr\n",
                 "weir run -- sh -c 'echo out; echo err >&2' > out 2> err; cat out err");
    assert_shell(0, "1\n2\n3\n", "weir run -- sh -c 'echo 1; echo 2 >&2; echo 3'");
    assert_shell(0, "", "seq 2000000 > big; cat big | weir run -- cat | cmp - big");
    assert_shell(1, "cannot write its output: No space left", "weir run -- echo lost > /dev/full");
    assert_shell(127, "it has no command", "weir run -- no-such-command");
    assert_shell(127, "it has no command", "weir run --gang 2 -- no-such-command");
    assert_shell(126, "it cannot run", "weir run --strategy spread -- ./key");
    assert_shell(0, "y\n", "weir run -- yes | head -1");
    assert_shell(0, "<1>\n<2>\n<3>\n",
                 "seq 3 > lines; while read n; do weir run -- sh -c \"sleep 0.05; echo '<$n>'\"; "
                 "done < lines");
    assert_shell(9, "caught",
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
    start_pair("--resources cpu=0", "--resources cpu=2");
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

TEST(spill_node_that_lacks_the_library_or_the_command_refuses)
{
    start_pair("--resources cpu=1", "--resources cpu=1");
    submit_job(queue_open(.function = "job"), (struct job){.held = true});
    EVENTUALLY(arena->gauges[0].running == 1);

    setenv("TEST_BROKEN_NODE", "b", true);
    assert_shell(0, "", "mkdir gone; cp %s changed.so", task_library);
    weir_queue *queues[4] = {queue_open(.command = WORDS("no-such-command")),
                             queue_open(.library = "changed.so", .function = "where"),
                             queue_open(.function = "where", .setup = "refuse_on_one_node")};
    assert_int_equal(chdir("gone"), 0);
    queues[3] = queue_open(.command = WORDS("true"));
    assert_int_equal(chdir(".."), 0);
    assert_shell(0, "", "rmdir gone; echo >> changed.so");

    weir_task tasks[4];
    const char *reasons[] = {"it has no command", "has changed since", "returned 1",
                             "cannot enter the directory"};
    for (int i = 0; i < 4; i++) {
        tasks[i] = submit_text(queues[i], "");
        EVENTUALLY(shell("weir why %" PRIu64 " | grep 'refusing it.*%s'", tasks[i], reasons[i]) ==
                   0);
    }

    arena->gauges[0].open = true;
    assert_int_equal(expect(tasks[0], WEIR_NOT_STARTED).code, ENOENT);
    weir_result result = expect(tasks[2], WEIR_DONE);
    assert_true(strcmp(result.data, "a") == 0 && result.attempts == 1);
}

TEST(spill_options_that_make_no_sense_are_refused)
{
    pool_start("--node solo");
    assert_shell(125, "there are: spill, local, spread, hybrid, prefer",
                 "weir run --strategy pack true");
    assert_shell(125, "there are: pack, local, spread, strict-pack",
                 "weir run --gang 2 --strategy hybrid true");
    assert_shell(125, "is not a node's name or a selector", "weir run --on 'zone==a' true");
    assert_shell(125, "local work cannot also be on", "weir run --local --on b true");
    assert_shell(125, "has joined no cluster", "weir run --fail-if-infeasible --on b true");
    assert_shell(0, "solo",
                 "weir run --on ' solo | b ,' --strategy ' Spread' -- printenv WEIR_NODE");
    assert_shell(0, "solo", "weir run --on b --strategy prefer -- printenv WEIR_NODE");
    assert_int_equal(report_number("nodes.#"), 1);
}

TEST(spill_goes_round_a_node_where_the_library_does_not_load)
{
    start_pair("--resources cpu=0", "--resources cpu=1");
    setenv("TEST_BROKEN_NODE", "b", true);
    assert_contains(
        expect(submit_text(queue_open(.function = "where", .setup = "refuse_on_one_node"), ""),
               WEIR_NOT_STARTED)
            .message,
        "returned 1");

    node_start("c", "--resources cpu=1");
    weir_queue *queue =
        queue_open(.function = "where", .setup = "refuse_on_one_node", .strategy = "spread");
    for (int i = 0; i < 6; i++)
        assert_string_equal(run_for_node(queue), "c");
}

TEST(spill_cap_counts_the_tasks_that_left_before_it)
{
    start_pair("--resources cpu=1", "--resources cpu=2");
    weir_queue *uncapped = queue_open(.function = "job", .on = "b");
    for (int i = 0; i < 2; i++)
        submit_job(uncapped, (struct job){.held = true});
    EVENTUALLY(arena->gauges[0].running == 2);

    weir_task third = submit_job(queue_open(.function = "job", .cap = 2), (struct job){0});
    assert_shell(0, "is at its cap (2 of 2", "weir why %" PRIu64, third);
    arena->gauges[0].open = true;
    expect(third, WEIR_DONE);
}

TEST(spill_low_priority_does_not_slip_between_higher_ones_on_a_full_node)
{
    start_pair("--resources cpu=0", "--resources cpu=1");
    submit_job(queue_open(.function = "job"), (struct job){.held = true});
    EVENTUALLY(arena->gauges[0].running == 1);

    weir_task low =
        submit_job(queue_open(.function = "job", .priority = -5), (struct job){.label = -5});
    EVENTUALLY(shell("weir why %" PRIu64 " | grep 'on node'", low) == 0);
    weir_queue *high = queue_open(.function = "job", .priority = 5);
    for (int i = 0; i < 4; i++)
        submit_job(high, (struct job){.label = 5, .duration_us = 40000});
    EVENTUALLY(shell("weir why %" PRIu64 " | grep 'other nodes'", low) == 0);

    arena->gauges[0].open = true;
    expect(low, WEIR_DONE);
    assert_int_equal(arena->start_labels[5], -5);
}
