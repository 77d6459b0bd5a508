// A pool's memory: running out of it, sharing it, and getting it back.
#include <stdio.h>

#include "tests/support/support.h"

static char payload[64 * KIB];

static int submit_until_refused(weir_queue *queue, size_t size, bool nonblocking, weir_task *first)
{
    weir_task_options options = {.size = sizeof options, .nonblocking = nonblocking};
    assert_ok(weir_submit_with(queue, payload, size, &options, first));

    int error;
    do {
        error = weir_submit_with(queue, payload, size, &options, &(weir_task){0});
    } while (!error);
    return error;
}

static void run_many(void)
{
    assert_ok(weir_connect(NULL, &pool));
    weir_queue *queue = queue_open(.function = "own_pid");
    for (int i = 0; i < 2000; i++)
        run_for_number(queue, "");
}

static void hoard(void)
{
    assert_ok(weir_connect(NULL, &pool));
    assert_int_equal(
        submit_until_refused(queue_open(.function = "own_pid"), 1, false, &(weir_task){0}),
        WEIR_EFULL);
    arena->slots[0]++;
    pause();
}

TEST(a_client_that_never_collects_is_refused_and_starves_nobody)
{
    pool_start("--set shared_memory=8M");
    weir_queue *queue = queue_open(.function = "own_pid");
    weir_task first;
    assert_error(submit_until_refused(queue, 1, false, &first), WEIR_EFULL,
                 "this handle holds 3MiB of the 3MiB allowed");

    child_start(hoard);
    EVENTUALLY(arena->slots[0] == 1);
    child_join(child_start(run_many));

    for (weir_result result; weir_wait_any(pool, 0, &result, 1) == 1;)
        assert_ok(weir_release(pool, result.task));
    run_for_number(queue, "");
}

static void submit_more_than_fits(void)
{
    assert_ok(weir_connect(NULL, &pool));
    weir_queue *queue = queue_open(.function = "last_byte", .class_name = "paused");
    assert_error(submit_until_refused(queue, sizeof payload, true, &(weir_task){0}), WEIR_EAGAIN,
                 "no room");

    arena->slots[0] = 1;
    for (int i = 0; i < 500; i++, arena->slots[1]++)
        assert_ok(weir_submit(queue, payload, sizeof payload, &(weir_task){0}));
}

TEST(a_full_pool_blocks_the_submitter_until_its_inputs_are_used_up)
{
    pool_start("--set shared_memory=8M --cap paused=0");
    pid_t submitter = child_start(submit_more_than_fits);
    EVENTUALLY(arena->slots[0] == 1);
    run_for_number(queue_open(.function = "own_pid"), "");
    assert_int_equal(arena->slots[1], 0);

    assert_ok(weir_set_cap(pool, "paused", WEIR_NO_CAP));
    child_join(submitter);
}

static void reserve_3_mebibytes(void)
{
    void *input;
    assert_ok(weir_connect(NULL, &pool));
    weir_queue *queue = queue_open(.function = "own_pid");
    weir_task_options options = {.size = sizeof options, .nonblocking = true};
    assert_int_equal(weir_reserve(queue, 3 * MIB, &options, &input, &(weir_task){0}), WEIR_EAGAIN);

    arena->slots[0] = 1;
    assert_ok(weir_reserve(queue, 3 * MIB, NULL, &input, &(weir_task){0}));
}

TEST(a_submitter_waits_for_room_that_another_can_make)
{
    pool_start("--set shared_memory=8M --set client_memory=8M");
    void *input;
    weir_task task;
    assert_ok(weir_reserve(queue_open(.function = "own_pid"), 5 * MIB, NULL, &input, &task));

    pid_t other = child_start(reserve_3_mebibytes);
    EVENTUALLY(arena->slots[0] == 1);
    assert_ok(weir_release(pool, task));
    child_join(other);
}

TEST(a_payload_is_intact_or_refused_at_once_with_the_limit)
{
    pool_start("--set shared_memory=16G");
    weir_queue *queue = queue_open(.function = "last_byte");
    char *input;
    weir_task task;

    assert_ok(weir_reserve(queue, 4 * GIB + 1, NULL, (void **)&input, &task));
    input[0] = 1;
    input[4 * GIB] = 77;
    assert_ok(weir_commit(pool, task, 4 * GIB + 1));
    assert_int_equal(*(const int64_t *)expect(task, WEIR_DONE).data, 77);

    assert_error(weir_submit(queue, payload, 7 * GIB, &task), WEIR_ELIMIT,
                 "over the limit of 6GiB");
    assert_error(weir_submit(queue, payload, SIZE_MAX, &task), WEIR_ELIMIT, "limit");
}

TEST(an_output_without_room_is_null)
{
    pool_start("--set shared_memory=4M");
    weir_queue *queue = queue_open(.function = "echo");
    void *input;
    weir_task task;
    assert_ok(weir_reserve(queue, MIB, NULL, &input, &task));
    assert_ok(weir_commit(pool, task, MIB));
    assert_int_equal(expect(task, WEIR_FAILED).code, 99);
    assert_contains(expect(task, WEIR_FAILED).message, "no room for 1MiB");
}

static void run_burst(weir_queue *queue, int count)
{
    weir_task *tasks = calloc(count, sizeof *tasks);
    assert_ok(weir_set_cap(pool, "own_pid", 0));
    for (int i = 0; i < count; i++)
        tasks[i] = submit_text(queue, "");
    assert_ok(weir_set_cap(pool, "own_pid", WEIR_NO_CAP));
    for (int i = 0; i < count; i++)
        assert_ok(weir_release(pool, expect(tasks[i], WEIR_DONE).task));
    free(tasks);
}

TEST(the_memory_of_a_burst_can_be_used_for_something_else)
{
    pool_start("--set shared_memory=32M");
    weir_queue *queue = queue_open(.function = "own_pid");
    run_burst(queue, 44000);
    assert_ok(weir_reserve(queue, 8 * MIB, NULL, &(void *){0}, &(weir_task){0}));
}

TEST(a_client_does_not_take_the_completions_of_a_page_that_it_has_given_up)
{
    pool_start("--resources cpu=1");
    weir_queue *queue = queue_open(.function = "own_pid");
    weir_task tasks[2000];
    weir_result result;
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        tasks[i] = submit_text(queue, "");
    expect(tasks[COUNT_OF(tasks) - 1], WEIR_DONE);

    // It stops reading partway through its first page, which then goes to another.
    assert_int_equal(weir_wait_any(pool, 0, &result, 1), 1);
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        assert_ok(weir_release(pool, tasks[i]));
    EVENTUALLY(report_number("status.shared_memory.used") <= 2 * 128 * KIB);

    weir_pool *first = pool;
    assert_ok(weir_connect(NULL, &pool));
    queue = queue_open(.function = "own_pid");
    for (int i = 0; i < 300; i++)
        tasks[i] = submit_text(queue, "");
    expect(tasks[299], WEIR_DONE);

    assert_int_equal(weir_wait_any(first, 0, &result, 1), 0);
    weir_disconnect(first);
    for (int i = 0; i < 299; i++)
        assert_int_equal(weir_wait_any(pool, 0, &result, 1), 1);
}

static void leave_results_behind(void)
{
    assert_ok(weir_connect(NULL, &pool));
    weir_queue *queue = queue_open(.function = "echo");
    weir_task task = 0;
    for (int i = 0; i < 2000; i++)
        assert_ok(weir_submit(queue, payload, 300, &task));
    expect(task, WEIR_DONE);
}

// The pool is too small to hold on to even one task in a thousand.
TEST(memory_is_flat_over_ten_million_tasks)
{
    pool_start("--set shared_memory=8M");
    weir_queue *queue = queue_open(.function = "echo");
    long count = strtol(getenv("FLAT_TASKS") ?: "10000000", NULL, 10);

    for (long i = 0; i < count; i++) {
        weir_task task;
        assert_ok(weir_submit(queue, payload, i % 64 ? 8 : 300, &task));
        assert_ok(weir_release(pool, task));
        if (i % (count / 20) == 0)
            child_join(child_start(leave_results_behind));
    }
    expect(submit_text(queue, ""), WEIR_DONE);
}

TEST(freed_memory_goes_back_to_the_kernel_when_the_pool_is_idle)
{
    pid_t keeper = pool_start("");
    weir_queue *queue = queue_open(.function = "echo");
    char *input;
    weir_task task;
    assert_ok(weir_reserve(queue, 32 * MIB, NULL, (void **)&input, &task));
    memset(input, 1, 32 * MIB);
    assert_ok(weir_commit(pool, task, 32 * MIB));
    expect(task, WEIR_DONE);

    static const char blocks[] = "stat -L -c %b $(find /proc/$KEEPER/fd -lname '/memfd:weir *')";
    assert_shell(0, "", "KEEPER=%d; test $(%s) -gt 65536", keeper, blocks);
    assert_ok(weir_release(pool, task));
    EVENTUALLY(shell("KEEPER=%d; test $(%s) -lt 4096", keeper, blocks) == 0);
}

TEST(detached_results_are_kept_until_newer_ones_need_the_room)
{
    pool_start("--resources cpu=1 --set retain_tasks=10 --set journal=off");
    weir_queue *queue = queue_open(.function = "echo", .detached = true);
    weir_task first = submit_text(queue, "first");
    weir_result kept = expect(first, WEIR_DONE);
    weir_task second = submit_text(queue, "second");

    weir_task last = 0;
    for (int i = 0; i < 1000; i++)
        last = submit_text(queue, "later");
    assert_string_equal(expect(last, WEIR_DONE).data, "later");
    EVENTUALLY(report_number("tasks.#") == 10);

    weir_result result;
    assert_error(weir_wait(pool, second, 0, &result), WEIR_ESTALE, "expired");
    assert_string_equal(kept.data, "first");
    assert_int_equal(weir_wait_any(pool, 0, &result, 1), 0);
}

TEST(inputs_never_take_the_room_that_results_have_had)
{
    pool_start("--resources cpu=1 --set shared_memory=16M");
    weir_queue *queue = queue_open(.function = "echo", .class_name = "c");
    static char input[MIB / 2];
    weir_task_options options = {.size = sizeof options, .nonblocking = true};

    // The first result is given a slab beyond the inputs' share, which is then free again.
    size_t counts[2] = {0};
    for (int round = 0; round < 2; round++) {
        weir_task tasks[32];
        assert_ok(weir_set_cap(pool, "c", 0));
        while (weir_submit_with(queue, input, sizeof input, &options, &tasks[counts[round]]) == 0)
            counts[round]++;

        assert_ok(weir_set_cap(pool, "c", WEIR_NO_CAP));
        for (size_t i = 0; i < counts[round]; i++)
            expect(tasks[i], WEIR_DONE);
        for (size_t i = 0; i < counts[round]; i++)
            assert_ok(weir_release(pool, tasks[i]));
    }
    assert_in_range(counts[1], 1, counts[0]);
}
