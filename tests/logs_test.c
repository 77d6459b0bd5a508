// The logs of detached commands.
#include <stdio.h>

#include "tests/support/support.h"

// Between the two parts that are kept there must be just what the line says is left out.
TEST(a_long_log_keeps_its_start_and_its_end_and_marks_the_gap)
{
    pool_start("--set log_size=1M");
    assert_shell(
        0, "1\n1\n3000000\n1\n",
        "weir submit seq 3000000; weir wait 1; weir logs 1 > log; head -1 log; tail -1 log;"
        "grep -c weir log");
    assert_shell(0, "",
                 "set -- $(grep -B1 -A1 '^.weir: ' log); test $(seq $(($1 + 1)) $((${13} - 1)) | "
                 "wc -c) = $3");
    assert_shell(0, "",
                 "test $(sed '1,/weir/d' log | wc -c) -ge 1048576 -a $(wc -c < log) -lt 2200000");
}

TEST(by_default_a_journals_log_keeps_far_more_than_the_pools)
{
    pool_start("");
    assert_shell(
        0, "1\n",
        "weir submit seq 3000000; weir wait 1; seq 3000000 > right; weir logs 1 | cmp right");
}

TEST(a_line_stands_between_attempts_here_and_on_another_node)
{
    start_two_nodes("", "");
    for (int id = 1; id <= 2; id++)
        assert_shell(0, "try 1\n[weir: attempt 2 starts here]\ntry 2",
                     "weir submit --on %s --retries 1 -- sh -c 'printf \"try $WEIR_ATTEMPT\"; "
                     "test $WEIR_ATTEMPT = 2' > id; weir wait %d && weir logs %d",
                     id == 1 ? "a" : "b", id, id);
}

TEST(a_status_outlives_its_log)
{
    for (int has_journal = 0; has_journal <= 1; has_journal++) {
        pool_start(has_journal ? "--set retain_logs=250K"
                               : "--set retain_logs=250K --set journal=off");
        assert_shell_status(1,
                            "for i in $(seq 8); do weir submit -- sh -c \"head -c 100K /dev/zero; "
                            "test $i != 2\" | tee -a ids | xargs weir wait; done 2> errors; "
                            "weir wait $(cat ids)");
        EVENTUALLY(shell("test $(ls run/*/task-* state/*/logs/* 2> errors | wc -l) = 2") == 0);

        assert_int_equal(report_number("tasks.#"), 8);
        assert_string_equal(json_string_value(report("tasks.1.state")), "failed");
        assert_shell(0, "[weir: this log has been removed; see the setting retain_logs]\n",
                     "weir logs $(sed -n 2p ids)");
        assert_shell(0, "102400\n", "weir logs $(tail -1 ids) | wc -c; rm ids");
        pool_stop("");
    }
}
