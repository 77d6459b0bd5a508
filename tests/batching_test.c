// When a waiter lets results gather, on a clock of the test's own.
#include "client/batching.h"
#include "tests/support/support.h"

#define INTERVAL_NS (2 * MICROSECOND_NS)

static struct batching batching;
static int64_t now_ns;

// A hundred results of this age come in, and the waiter asks again. Returns the delay.
static int64_t take_results(int64_t interval_ns, int64_t age_ns, uint64_t backlog)
{
    now_ns += 100 * interval_ns;
    for (int i = 0; i < 100; i++)
        batching_count(&batching, now_ns - age_ns);
    return batching_delay_ns(&batching, backlog, now_ns);
}

static void begin_stream(void)
{
    batching = (struct batching){0};
    now_ns = 100 * SECOND_NS;
    assert_int_equal(take_results(INTERVAL_NS, SECOND_NS, 1000), 0);
    assert_int_equal(take_results(INTERVAL_NS, SECOND_NS, 1000), (1000 / 4 - 100) * INTERVAL_NS);
}

TEST(batching_delays_by_a_quarter_of_the_backlog_and_within_its_limit)
{
    begin_stream();
    assert_int_equal(take_results(INTERVAL_NS, SECOND_NS, 8), 2 * INTERVAL_NS);
    for (int i = 0; i < 100; i++)
        assert_in_range(take_results(INTERVAL_NS, SECOND_NS, 1000000), BATCHING_DELAY_MAX_NS / 2,
                        BATCHING_DELAY_MAX_NS);
}

TEST(batching_has_no_delay_for_a_trickle_a_poll_or_a_fresh_task)
{
    begin_stream();
    assert_int_equal(take_results(MILLISECOND_NS, SECOND_NS, 1000), 0);

    begin_stream();
    for (int i = 0; i < 100; i++)
        assert_int_equal(batching_delay_ns(&batching, 1000, ++now_ns), 0);

    begin_stream();
    batching_await(&batching, now_ns + 100 * INTERVAL_NS);
    assert_int_equal(take_results(INTERVAL_NS, SECOND_NS, 1000), 0);
}
