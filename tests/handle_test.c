// A handle with many priorities, and with many results. `weir perf growth` has the times.
#include "tests/support/support.h"

static weir_task submit_at(weir_queue *queue, int priority)
{
    weir_task task;
    weir_task_options options = {.size = sizeof options, .priority = priority};
    assert_ok(weir_submit_with(queue, &priority, sizeof priority, &options, &task));
    return task;
}

// The first hundred are idle for a moment, and then have a task again.
TEST(a_queue_keeps_its_busy_priorities_and_closes_the_idle_ones)
{
    pool_start("--cap echo=0");
    weir_queue *queue = queue_open(.function = "echo");
    weir_task kept[100];
    for (int priority = 1; priority <= CHANNELS_MAX + 100; priority++) {
        weir_task task = submit_at(queue, priority);
        assert_ok(weir_cancel(pool, task));
        assert_ok(weir_release(pool, task));
        if (priority <= (int)COUNT_OF(kept))
            kept[priority - 1] = submit_at(queue, priority);
    }

    weir_queue_close(queue);
    assert_ok(weir_set_cap(pool, "echo", WEIR_NO_CAP));
    for (int i = 0; i < (int)COUNT_OF(kept); i++)
        assert_int_equal(*(const int *)expect(kept[i], WEIR_DONE).data, i + 1);
}

TEST(a_handle_keeps_each_detached_result_in_place_until_it_is_released)
{
    pool_start("");
    weir_queue *queue = queue_open(.function = "echo", .detached = true);
    weir_result results[500];
    for (int i = 0; i < (int)COUNT_OF(results); i++)
        results[i] = expect(submit_job(queue, (struct job){.label = i}), WEIR_DONE);
    for (size_t i = 0; i < COUNT_OF(results); i += 2)
        assert_ok(weir_release(pool, results[i].task));

    for (size_t i = 1; i < COUNT_OF(results); i += 2) {
        assert_ptr_equal(expect(results[i].task, WEIR_DONE).data, results[i].data);
        assert_int_equal(((const struct job *)results[i].data)->label, i);
    }
}
