// Looking at a pool: metrics, traces, the terminal.
#include <signal.h>

#include "shm/spans.h"
#include "tests/support/support.h"

// A server of its own, which ends with its one window.
#define TMUX "LC_ALL=C.UTF-8 tmux -u -f /dev/null -S tmux.socket "
#define SCREEN_SHOWS(pattern) (shell(TMUX "capture-pane -p | grep -E '%s'", pattern) == 0)

static double metric(const char *name)
{
    setenv("NAME", name, true);
    return shell("weir metrics | grep -F -- \"$NAME \" | grep -v '^#'") == 0
               ? strtod(strrchr(shell_output, ' '), NULL)
               : -1;
}

TEST(watch_histogram_buckets_end_at_their_bounds)
{
    for (int bucket = 0; bucket < HISTOGRAM_BUCKETS - 1; bucket++) {
        struct histogram histogram = {0};
        histogram_add(&histogram, histogram_bound_ns(bucket));
        histogram_add(&histogram, histogram_bound_ns(bucket) + 1);
        assert_true(histogram.counts[bucket] == 1 && histogram.counts[bucket + 1] == 1);
    }
}

TEST(watch_metrics_count_every_attempt_and_outlast_queues_and_schedulers)
{
    pool_start("--resources cpu=2");
    weir_queue *queue = queue_open(.function = "job", .class_name = "a\"b\\c\nd");
    for (int i = 0; i < 100; i++)
        assert_ok(weir_release(
            pool,
            expect(submit_job(queue, (struct job){.duration_us = i < 3 ? 20000 : 0}), WEIR_DONE)
                .task));
    expect(submit_text(queue_open(.function = "crash_until", .retries = 1), "2"), WEIR_DONE);

    weir_queue_close(queue);
    EVENTUALLY(report_number("status.classes.#") == 1);
    kill((pid_t)report_number("status.scheduler_pid"), SIGKILL);
    EVENTUALLY(metric("weir_scheduler_restarts_total") == 1);

    assert_int_equal(metric("weir_task_run_seconds_count{class=\"a\\\"b\\\\c\\nd\"}"), 100);
    assert_in_range(
        metric("weir_task_run_seconds_bucket{class=\"a\\\"b\\\\c\\nd\",le=\"0.016384\"}"), 1, 97);
    assert_true(metric("weir_task_run_seconds_sum{class=\"a\\\"b\\\\c\\nd\"}") >= 0.06);
    assert_int_equal(metric("weir_task_wait_seconds_count{class=\"crash_until\"}"), 1);
    assert_int_equal(metric("weir_task_run_seconds_count{class=\"crash_until\"}"), 2);
    assert_int_equal(metric("weir_workers_lost_total"), 1);
    assert_shell(0, "", "weir metrics | promtool check metrics");
#ifndef __SANITIZE_ADDRESS__
    assert_true(metric("weir_jemalloc_bytes{kind=\"allocated\"}") > 0);
#endif
}

static void serve_metrics(void)
{
    execl("/bin/sh", "sh", "-c", "exec weir metrics --listen 0 > served", NULL);
}

TEST(watch_metrics_are_served_on_loopback_and_outlast_the_pool)
{
    pool_start("");
    child_start(serve_metrics);
    EVENTUALLY(shell("grep -o 'http://127.0.0.1:.*' served > url") == 0);
    assert_shell_contains(
        0,
        "\n"
        "weir_resource_free{",
        "curl -sf --noproxy '*' $(cat url) > got && promtool check metrics < got && cat got");
    assert_shell(0,
                 "the metrics are at /metrics\n"
                 "404",
                 "curl -s --noproxy '*' -w '%%{http_code}' $(cat url)x");
    assert_shell(1, "weir: cannot listen there: Address already in use\n",
                 "weir metrics --listen $(cut -d/ -f3 url)");
    assert_shell(2,
                 "weir: --listen takes PORT or HOST:PORT; \"localhost\" is not a whole number from "
                 "0 to 65535\n",
                 "weir metrics --listen localhost");

    pool_end();
    assert_shell(0,
                 "no pool \"default\" is running; start one with: weir start\n"
                 "503",
                 "curl -s --noproxy '*' -w '%%{http_code}' $(cat url)");
}

TEST(watch_spans_are_recorded_only_while_traced_and_losses_are_counted)
{
    pool_start("--resources cpu=1");
    weir_queue *queue = queue_open(.function = "own_pid");
    run_for_number(queue, "");
    EVENTUALLY(metric("weir_task_run_seconds_count{class=\"own_pid\"}") == 1);

    static weir_span spans[SPANS_KEPT];
    assert_int_equal(weir_trace(pool, 0, spans, SPANS_KEPT), 0);
    weir_result result = expect(submit_text(queue, ""), WEIR_DONE);
    assert_int_equal(weir_trace(pool, WAIT_MAX_NS, spans, SPANS_KEPT), 1);
    assert_true(spans->task == result.task && spans->worker_pid == *(const int64_t *)result.data &&
                spans->status == WEIR_DONE);
    assert_true(spans->submitted_ns <= spans->started_ns && spans->started_ns <= spans->ended_ns);
    assert_string_equal(spans->class_name, "own_pid");

    for (int i = 0; i < 3 * SPANS_KEPT; i++)
        run_for_number(queue, "");
    uint64_t seen = 0;
    for (int count; seen < 3 * SPANS_KEPT; seen += count + spans->lost_before)
        assert_in_range(count = weir_trace(pool, WAIT_MAX_NS, spans, SPANS_KEPT), 1,
                        SPANS_KEPT - 1);
    assert_int_equal(seen, 3 * SPANS_KEPT);
}

TEST(watch_spans_name_the_class_that_a_reused_channel_has_now)
{
    pool_start("--resources cpu=1");
    weir_span span;
    assert_int_equal(weir_trace(pool, WEIR_FOREVER, NULL, 0), 0);

    for (const char *const *name = WORDS("a", "b", "c", "d"); *name; name++) {
        weir_queue *queue = queue_open(.function = "own_pid", .class_name = *name);
        run_for_number(queue, "");
        assert_int_equal(weir_trace(pool, WAIT_MAX_NS, &span, 1), 1);
        assert_string_equal(span.class_name, *name);

        weir_queue_close(queue);
        EVENTUALLY(report_number("status.classes.#") == 0);
    }
}

static void record_trace(void)
{
    execl("/bin/sh", "sh", "-c", "exec weir trace --duration 1h out.json 2> said", NULL);
}

TEST(watch_trace_has_a_track_for_each_worker_with_crashed_and_running_tasks)
{
    pool_start("--resources cpu=2");
    submit_job(queue_open(.function = "job", .class_name = "long \"one\""),
               (struct job){.held = true});
    EVENTUALLY(arena->gauges[0].running == 1);
    pid_t recorder = child_start(record_trace);
    EVENTUALLY(shell("grep -q recording said") == 0);

    expect(submit_text(queue_open(.function = "crash_until", .retries = 1), "2"), WEIR_DONE);
    EVENTUALLY(metric("weir_task_run_seconds_count{class=\"crash_until\"}") == 2);
    kill(recorder, SIGINT);
    child_join(recorder);

    json_t *trace = json_load_file("out.json", 0, NULL);
    assert_int_equal(json_array_size(json_object_get(trace, "traceEvents")), 1 + 3 + 3);
    json_decref(trace);
    assert_shell(0, "3\n", "grep -c thread_name out.json");
    assert_shell(0, "crashed done running\n",
                 "echo $(grep -o '\"status\":\"[a-z]*' out.json | cut -d'\"' -f4 | sort)");
}

TEST(watch_top_shows_it_all_in_80_by_24)
{
    broker_start("");
    node_start("a", "--resources cpu=2,licence=3 --cap render=1 --workers 20");
    node_start("b", "--resources cpu=1 --cap render=0");
    weir_queue *queue = queue_open(.function = "job", .class_name = "render");
    for (int i = 0; i < 4; i++)
        submit_job(queue, (struct job){.held = true});
    queue_open(.function = "job", .class_name = "\033[2J日本語");

    assert_shell(2, "weir: `weir top` needs a terminal; `weir status` does not\n", "weir top");
    assert_shell(0, "",
                 TMUX "new-session -d -x 80 -y 24 'weir top --interval 50ms; echo $? > status'");
    for (const char *const *row =
             WORDS("^cpu .* 1 of 2, [0-9.]+ used$", "^render +1/1 +3 ",
                   "^render +class \"render\" is at its cap", "^b +running +cpu 0/1",
                   "^[0-9]+ +running .* render$", "^WORKER .* more$", "x1b.2J日本語 +0 ");
         *row; row++)
        EVENTUALLY(SCREEN_SHOWS(*row));

    arena->gauges[0].open = true;
    EVENTUALLY(SCREEN_SHOWS("^tasks/s .*█"));
    assert_shell(0, "", TMUX "resize-window -x 20 -y 3 \\; send-keys q");
    EVENTUALLY(shell("grep -x 0 status") == 0);
}

TEST(watch_terminal_gets_colour_and_progress_and_a_pipe_does_not)
{
    pool_start("--resources cpu=1");
    assert_shell(0, "",
                 TMUX "new-session -d -x 80 -y 24 \"weir status; seq 9 | weir map -- sh -c 'test "
                      "\\$0 -lt 4 || sleep 60'\"");
    EVENTUALLY(SCREEN_SHOWS("^.#{8}\\.{16}. 3 of 9, .* a second, 0:00:[0-9]+ left"));
    assert_shell_contains(0, "\033[1mRESOURCE", TMUX "capture-pane -p -e");
    assert_shell(0, "", TMUX "send-keys C-c");
    EVENTUALLY(report_number("status.resources.cpu.free") == 1);
    assert_shell(1, "",
                 "{ weir status; weir wait 5; echo 0.3 | weir map sleep; } 2>&1 | grep '\033'");
}
