#include "tests/journal_chaos/task.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/journal_chaos/ledger.h"

enum { LINGER_US = 15000, ORPHAN_SECONDS_MAX = 100 };

int task_set_up(void **state)
{
    (void)state;
    return !ledger_open();
}

// Returns 0 if the input is no task's.
static task_serial read_serial(const void *input, size_t size)
{
    static unsigned char expected[PAYLOAD_SIZE_MAX];
    task_serial serial = 0;
    memcpy(&serial, input, MIN(size, sizeof serial));
    if (serial > 0 && serial <= ledger->last_serial && size == ledger->records[serial].plan.size) {
        ledger_write_input(serial, expected);
        if (memcmp(input, expected, size) == 0)
            return serial;
    }

    violation(0, "a task has %zu bytes of input that nobody submitted", size);
    return 0;
}

// Returns the task's code.
static int behave(task_serial serial, int attempt)
{
    enum behaviour behaviour = ledger->records[serial].plan.behaviour;
    if (behaviour == CRASH_AT_FIRST && attempt == 1)
        raise(SIGKILL);
    if (behaviour == LINGER)
        usleep(LINGER_US);
    return behaviour == FAIL || (behaviour == FAIL_AT_FIRST && attempt == 1) ? FAILURE_CODE : 0;
}

static void check_dependencies(weir_call *call, task_serial serial)
{
    const struct plan *plan = &ledger->records[serial].plan;
    if (call->dependency_count != plan->after_count)
        violation(serial, "a task was given %zu dependencies", call->dependency_count);

    for (int i = 0; i < plan->after_count; i++) {
        weir_result result;
        if (weir_dependency(call, i, &result) < 0)
            violation(serial, "weir_dependency: %s", weir_error_detail());
        else if (result.status != WEIR_DONE)
            violation(serial, "a task ran though its dependency is \"%s\"", result.message);
        else
            ledger_report(plan->after[i], &result);
    }
}

int task_run_function(weir_call *call, const void *input, size_t size)
{
    task_serial serial = read_serial(input, size);
    if (!serial)
        return EXIT_FAILURE;

    ledger_begin_run(serial, call->task, call->attempt);
    check_dependencies(call, serial);
    int code = behave(serial, call->attempt);

    void *output = weir_output(call, size);
    if (output)
        ledger_write_output(serial, output);
    else
        violation(serial, "weir_output: %s", weir_error_detail());
    ledger_end_run(serial, code == 0);
    return code;
}

static uint64_t read_number(const char *text)
{
    return strtoull(text ?: "", NULL, 10);
}

int task_run_command(const char *argument)
{
    static unsigned char input[PAYLOAD_SIZE_MAX + 1];
    pid_t worker = getppid();
    size_t size = fread(input, 1, sizeof input, stdin);
    task_serial serial = ledger_open() ? read_serial(input, size) : 0;
    if (!serial)
        return EXIT_FAILURE;
    if (read_number(argument) != ledger->records[serial].plan.tag)
        violation(serial, "a command was given the argument \"%s\"", argument);

    int attempt = (int)read_number(getenv("WEIR_ATTEMPT"));
    ledger_begin_run(serial, read_number(getenv("WEIR_TASK")), attempt);
    int code = behave(serial, attempt);

    // One that has lost its worker stays, as a long job would, until Weir kills it.
    if (getppid() != worker)
        sleep(ORPHAN_SECONDS_MAX);

    char line[LINE_SIZE];
    ledger_write_line(serial, line);
    fputs(line, stdout);
    fflush(stdout);
    ledger_end_run(serial, code == 0);
    return code;
}
