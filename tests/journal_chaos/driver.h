// The driver of one run: its folder, its ledger and its children. It is a subreaper, so whatever a
// killed pool leaves behind is still its own to end.
#pragma once

#include <sys/types.h>

#include "base/clock.h"
#include "tests/journal_chaos/ledger.h"

#define WAIT_MAX_NS (60 * SECOND_NS)

#define AWAIT(condition, what)                                         \
    for (int64_t end_ns = clock_now_ns() + WAIT_MAX_NS; !(condition);) \
    driver_pause(end_ns, what)

// The first are the clients.
enum child { CHILD_KEEPER = CLIENTS, CHILD_OPERATOR, CHILDREN };

// Sets the environment, so a process can be the driver of one run only. It clears up at exit.
// `circumstance` is for messages, as in "with seed 1".
void driver_open(const char *circumstance, unsigned seed);

const char *driver_folder(void);

// Where the pool writes its log, and the keepers whatever they print.
const char *driver_log_path(void);
const char *driver_output_path(void);

unsigned driver_roll(unsigned sides);

// Returns true in the child, which must end with _exit().
bool driver_fork(enum child child, const char *process_name);

// 0 once it has ended. A child that fails, other than by SIGKILL, is a violation.
pid_t driver_child(enum child child);

// Returns once it has ended.
void driver_kill(enum child child);

void driver_start_client(int client);
void driver_start_clients(void);
bool driver_clients_have_left(pid_t except);

// Gives up if there has been a violation, or if it is past `end_ns`.
void driver_pause(int64_t end_ns, const char *what);

void driver_await_results(uint64_t count);
