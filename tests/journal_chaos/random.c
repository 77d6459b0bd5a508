// Kills, stops and ends at random: one process, or the whole pool.
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/process.h"
#include "tests/journal_chaos/driver.h"
#include "tests/journal_chaos/modes.h"
#include "tests/journal_chaos/pool.h"

enum { RESULTS_BETWEEN_MAX = 40, HASTE_US_MAX = 15000, BRIEF_US_MAX = 3000, LONG_US = 50000 };

// The integrity check reads the whole journal, so it is repeated as that grows by a share.
enum { CHECK_GROWTH_PERCENT = 10 };

enum pool_end { KILL_KEEPER, KILL_POOL, TERMINATE, KEEP, KEEP_AND_DRAIN, ENDINGS };

static unsigned kills[ROLES];
static unsigned endings[ENDINGS];
static unsigned stop_count;

// Returns whether there was such a process.
static bool strike(enum role role, int signal)
{
    int client = (int)driver_roll(CLIENTS);
    pid_t pid = role == ROLE_CLIENT ? driver_child(client) : pool_choose(role);
    int pidfd = pid ? process_open(pid) : -1;
    if (pidfd < 0)
        return false;

    // The pool replaces a scheduler or a writer that is stopped.
    pool_expect_death(role);
    process_signal(pidfd, signal);
    if (signal == SIGSTOP) {
        usleep(driver_roll(4) ? driver_roll(BRIEF_US_MAX) : LONG_US);
        process_signal(pidfd, SIGCONT);
    } else if (role == ROLE_CLIENT) {
        driver_kill(client);
        driver_start_client(client);
    }

    file_close(&pidfd);
    return true;
}

static void check_integrity_if_due(void)
{
    static uint64_t due;
    if (ledger->results < due)
        return;

    pool_check_integrity();
    due = ledger->results * (100 + CHECK_GROWTH_PERCENT) / 100;
}

// If only the keeper is killed, the next pool starts while the rest of the last is still ending.
static void restart(enum pool_end ending)
{
    if (ending == KILL_KEEPER) {
        driver_kill(CHILD_KEEPER);
    } else if (ending == KILL_POOL) {
        pool_kill();
        check_integrity_if_due();
    } else if (ending == TERMINATE) {
        pool_terminate();
    } else {
        pool_ask_to_stop(ending == KEEP_AND_DRAIN, false);
        pool_await_stop();
    }

    endings[ending]++;
    pool_start();
}

// Returns whether it has killed anything.
static bool strike_at_random(void)
{
    if (driver_roll(3) == 0) {
        enum pool_end ending = driver_roll(4) ? driver_roll(ENDINGS) : KILL_POOL;
        restart(ending);
        return ending == KILL_KEEPER || ending == KILL_POOL;
    }

    enum role role = driver_roll(ROLES);
    if (driver_roll(4) == 0) {
        stop_count += strike(role, SIGSTOP);
        return false;
    }

    bool has_killed = strike(role, SIGKILL);
    kills[role] += has_killed;
    return has_killed;
}

static void print_summary(const char *circumstance)
{
    unsigned acknowledged = 0;
    unsigned runs = 0;
    for (task_serial serial = 1; serial <= ledger->last_serial; serial++) {
        acknowledged += ledger->records[serial].is_acknowledged;
        runs += ledger->records[serial].runs;
    }

    printf("%u tasks acknowledged, %u runs; killed %u clients, %u workers, %u schedulers, %u "
           "writers, %u keepers and %u whole pools; %u stops; ended %u pools by SIGTERM, %u by "
           "a stop that keeps and %u by one that also drains; no violation %s\n",
           acknowledged, runs, kills[ROLE_CLIENT], kills[ROLE_WORKER], kills[ROLE_SCHEDULER],
           kills[ROLE_WRITER], endings[KILL_KEEPER], endings[KILL_POOL], stop_count,
           endings[TERMINATE], endings[KEEP], endings[KEEP_AND_DRAIN], circumstance);
}

int random_run(unsigned kill_goal, unsigned seed)
{
    static char circumstance[32];
    snprintf(circumstance, sizeof circumstance, "with seed %u", seed);
    driver_open(circumstance, seed);
    pool_start();
    driver_start_clients();

    // Some strikes come while the pool is still recovering from the last.
    for (unsigned kill_count = 0; kill_count < kill_goal; kill_count += strike_at_random()) {
        if (driver_roll(3) == 0)
            usleep(driver_roll(HASTE_US_MAX));
        else
            driver_await_results(1 + driver_roll(RESULTS_BETWEEN_MAX));
    }

    pool_audit();
    print_summary(circumstance);
    return 1;
}
