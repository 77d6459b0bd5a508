// The ledger is a file that the driver, the clients and the tasks all map. Weir has no part in it,
// and it outlasts every pool. It records what Weir has acknowledged, each run and each result, and
// notes a violation as soon as one of them contradicts another.
//
// A task is entered before it is submitted. If the submission is not acknowledged, the task may be
// lost; every other rule holds for it all the same.
//
// Whoever runs a task locks the byte of the file that has the task's serial for its offset. So it
// is the kernel that says whether a killed process is still there.
#pragma once

#include <stdatomic.h>

#include <weir.h>

#include "base/macros.h"

#define LEDGER_VARIABLE "JOURNAL_CHAOS_LEDGER"

enum { CLIENTS = 3, WINDOW = 12, AFTER_MAX = 2, TASKS_MAX = 1 << 21, PAYLOAD_SIZE_MAX = 20000 };
enum { FAILURE_CODE = 7, LINE_SIZE = 32 };

// Counts from 1, in the order in which tasks are entered.
typedef uint32_t task_serial;

enum behaviour { BEHAVE, FAIL, FAIL_AT_FIRST, CRASH_AT_FIRST, LINGER };

// What a task is. It does not change once the task is entered.
struct plan {
    uint64_t tag;
    uint32_t size; // of its input, and of a function's output
    task_serial after[AFTER_MAX];
    uint8_t after_count;
    uint8_t behaviour;
    uint8_t retries;
    bool is_command;
    bool is_preemptible;
};

struct record {
    struct plan plan;
    _Atomic weir_task id; // from its acknowledgement or its first run
    atomic_bool is_acknowledged;

    atomic_int runs;
    atomic_int attempt; // of the latest
    atomic_bool has_succeeded;

    atomic_bool may_be_cancelled;
    atomic_bool is_withdrawn;
    atomic_int cancelled_in; // the value of `starts_begun` after an acknowledged cancel, or 0
    atomic_int runs_since_cancel;

    atomic_int outcome; // the first status that was reported, above its count of attempts; or 0
};

// A killed client's successor takes it over.
struct account {
    _Atomic task_serial window[WINDOW]; // the tasks whose results it has yet to get
    _Atomic uint32_t possible_caps;     // of its own class, a bit for each; bit 0 is no cap
};

struct ledger {
    atomic_bool is_closing;
    bool is_pruned; // the journal forgets finished tasks

    // A start has ended when its keeper has a scheduler. Nothing of an earlier pool may be left.
    atomic_int starts_begun;
    atomic_int starts_ended;

    atomic_int violations;
    char first_violation[2048];

    _Atomic task_serial last_serial;
    _Atomic task_serial audited;
    _Atomic uint64_t results;
    struct account accounts[CLIENTS];
    _Atomic task_serial serials[TASKS_MAX]; // by id
    struct record records[TASKS_MAX];       // by serial
};

extern struct ledger *ledger;

// Maps the file that the variable names, and creates it if need be.
bool ledger_open(void);

// A serial of 0 means that it concerns no one task.
void violation(task_serial serial, const char *format, ...) PRINTF_LIKE(2);

// Returns the first of `count` new serials, whose plans the caller fills in.
task_serial ledger_add(unsigned count);

// A task's input begins with its serial. A function's output is its input reversed.
void ledger_write_input(task_serial serial, unsigned char *input);
void ledger_write_output(task_serial serial, unsigned char *output);

// What a command prints.
void ledger_write_line(task_serial serial, char line[LINE_SIZE]);

void ledger_acknowledge(task_serial serial, weir_task id);
void ledger_begin_run(task_serial serial, weir_task id, int attempt);
void ledger_end_run(task_serial serial, bool has_succeeded);

// For a result that a client has waited for, or that a dependent task has been given.
void ledger_report(task_serial serial, const weir_result *result);

// For a task that the pool says it does not know.
void ledger_report_unknown(task_serial serial);
