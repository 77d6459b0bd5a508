#include "tests/journal_chaos/ledger.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "tests/support/arena.h"

enum { ATTEMPT_BITS = 16 };

struct ledger *ledger;
static int locks = -1;

bool ledger_open(void)
{
    ledger = map_named_file(LEDGER_VARIABLE, sizeof *ledger);
    locks = open(getenv(LEDGER_VARIABLE) ?: "", O_RDWR | O_CLOEXEC);
    return ledger && locks >= 0;
}

static weir_status status_of(task_serial serial)
{
    return ledger->records[serial].outcome >> ATTEMPT_BITS;
}

static void describe(task_serial serial, char *text, size_t size)
{
    const struct record *record = &ledger->records[serial];
    const struct plan *plan = &record->plan;
    snprintf(text, size,
             " (serial %u, id %" PRIu64 ": a %s%s with behaviour %d, %d retries and %d "
             "dependencies; %sacknowledged; %d runs, the last as attempt %d; cancelled in start "
             "%d of %d; reported with status %d after %d attempts)",
             serial, record->id, plan->is_preemptible ? "preemptible " : "",
             plan->is_command ? "command" : "function", plan->behaviour, plan->retries,
             plan->after_count, record->is_acknowledged ? "" : "not ", record->runs,
             record->attempt, record->cancelled_in, ledger->starts_begun, status_of(serial),
             record->outcome % (1 << ATTEMPT_BITS));
}

// The driver prints it, since what a task prints goes to a log that may not last.
void violation(task_serial serial, const char *format, ...)
{
    char text[sizeof ledger->first_violation];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    if (serial)
        describe(serial, text + strlen(text), sizeof text - strlen(text));
    if (ledger->violations++ == 0)
        memcpy(ledger->first_violation, text, sizeof text);
}

// ---- Tasks --------------------------------------------------------------------------------------

task_serial ledger_add(unsigned count)
{
    task_serial first = atomic_fetch_add(&ledger->last_serial, count) + 1;
    if (first + count > TASKS_MAX) {
        violation(0, "the ledger has room for only %d tasks; ask for fewer kills", TASKS_MAX);
        _exit(EXIT_FAILURE);
    }
    return first;
}

static unsigned char input_byte(task_serial serial, size_t index)
{
    return (serial >> index % sizeof serial * 8) + index / sizeof serial;
}

void ledger_write_input(task_serial serial, unsigned char *input)
{
    for (size_t i = 0; i < ledger->records[serial].plan.size; i++)
        input[i] = input_byte(serial, i);
    memcpy(input, &serial, sizeof serial);
}

void ledger_write_output(task_serial serial, unsigned char *output)
{
    size_t size = ledger->records[serial].plan.size;
    for (size_t i = 0; i < size; i++)
        output[i] = input_byte(serial, size - 1 - i);
}

void ledger_write_line(task_serial serial, char line[LINE_SIZE])
{
    snprintf(line, LINE_SIZE, "serial %u\n", serial);
}

static void note_id(task_serial serial, weir_task id)
{
    weir_task earlier_id = atomic_exchange(&ledger->records[serial].id, id);
    if (id == 0 || id >= TASKS_MAX || (earlier_id && earlier_id != id)) {
        violation(serial, "a task has a wrong id, after having had %" PRIu64, earlier_id);
        return;
    }

    task_serial earlier = atomic_exchange(&ledger->serials[id], serial);
    if (earlier && earlier != serial)
        violation(serial, "an id was given twice, first to serial %u", earlier);
}

void ledger_acknowledge(task_serial serial, weir_task id)
{
    note_id(serial, id);
    ledger->records[serial].is_acknowledged = true;
}

// ---- Runs ---------------------------------------------------------------------------------------

static struct flock lock_of(task_serial serial, short type)
{
    return (struct flock){.l_type = type, .l_whence = SEEK_SET, .l_start = serial, .l_len = 1};
}

// Returns the other process that is running the task, or 0.
static pid_t find_runner(task_serial serial)
{
    struct flock lock = lock_of(serial, F_WRLCK);
    return fcntl(locks, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK ? lock.l_pid : 0;
}

// An attempt that a worker had claimed before the cancel may still get as far as to begin.
static bool is_ruled_out_by_cancel(struct record *record)
{
    int cancelled_in = record->cancelled_in;
    return record->is_withdrawn || (cancelled_in && (ledger->starts_ended > cancelled_in ||
                                                     ++record->runs_since_cancel > 1));
}

void ledger_begin_run(task_serial serial, weir_task id, int attempt)
{
    struct record *record = &ledger->records[serial];
    const struct plan *plan = &record->plan;
    struct flock lock = lock_of(serial, F_WRLCK);
    note_id(serial, id);
    if (fcntl(locks, F_SETLK, &lock) < 0)
        violation(serial, "a task runs twice at once, also in process %d", find_runner(serial));

    // A preemption spends no retry.
    record->runs++;
    int earlier = atomic_exchange(&record->attempt, attempt);
    if (attempt > plan->retries + 1 || attempt < earlier + !plan->is_preemptible)
        violation(serial, "a task ran more often than allowed, after attempt %d", earlier);

    if (record->outcome)
        violation(serial, "a task ran after its final status");
    if (is_ruled_out_by_cancel(record))
        violation(serial, "a task ran after it was cancelled");

    for (int i = 0; i < plan->after_count; i++)
        if (!ledger->records[plan->after[i]].has_succeeded || find_runner(plan->after[i]))
            violation(serial, "a task ran before serial %u was done", plan->after[i]);
}

void ledger_end_run(task_serial serial, bool has_succeeded)
{
    struct flock lock = lock_of(serial, F_UNLCK);
    if (has_succeeded)
        ledger->records[serial].has_succeeded = true;
    fcntl(locks, F_SETLK, &lock);
}

// ---- Results ------------------------------------------------------------------------------------

static bool has_own_output(task_serial serial, const weir_result *result)
{
    static unsigned char expected[PAYLOAD_SIZE_MAX];
    const struct plan *plan = &ledger->records[serial].plan;
    ledger_write_output(serial, expected);
    return plan->is_command ||
           (result->size == plan->size && memcmp(result->data, expected, plan->size) == 0);
}

static bool dependencies_are_done(const struct plan *plan)
{
    for (int i = 0; i < plan->after_count; i++)
        if (status_of(plan->after[i]) != WEIR_DONE)
            return false;
    return true;
}

static bool is_possible(const struct record *record, const weir_result *result)
{
    const struct plan *plan = &record->plan;
    bool is_last_attempt = result->attempts == plan->retries + 1;
    if (result->attempts > plan->retries + 1 || result->attempts < record->attempt ||
        (record->is_withdrawn && result->status != WEIR_CANCELLED))
        return false;

    switch (result->status) {
    case WEIR_DONE:
        return record->has_succeeded;
    case WEIR_FAILED:
        return (plan->behaviour == FAIL || plan->behaviour == FAIL_AT_FIRST) &&
               result->code == FAILURE_CODE && is_last_attempt;
    case WEIR_CRASHED:
        return is_last_attempt;
    case WEIR_CANCELLED:
        return record->may_be_cancelled;
    case WEIR_DEPENDENCY_FAILED:
        return record->runs == 0 && !dependencies_are_done(plan);
    default:
        return false;
    }
}

void ledger_report(task_serial serial, const weir_result *result)
{
    struct record *record = &ledger->records[serial];
    int outcome = result->status << ATTEMPT_BITS | result->attempts;
    int earlier = 0;
    if (!atomic_compare_exchange_strong(&record->outcome, &earlier, outcome) && earlier != outcome)
        violation(serial, "a status has changed to \"%s\" after %d attempts", result->message,
                  result->attempts);

    if (result->task != record->id || result->tag != record->plan.tag)
        violation(serial, "a result has the id %" PRIu64 " and the tag %" PRIu64, result->task,
                  result->tag);
    if (!is_possible(record, result))
        violation(serial, "a task cannot have ended as \"%s\", with code %d", result->message,
                  result->code);
    if (result->status == WEIR_DONE && !has_own_output(serial, result))
        violation(serial, "a task has %zu bytes of output that are not its own", result->size);

    pid_t runner = find_runner(serial);
    if (runner)
        violation(serial, "process %d still runs a task that has its final status", runner);
}

// Only a finished task may be pruned. Where that is tried the pool is killed once, which cannot use
// up the retries of a task without its running.
void ledger_report_unknown(task_serial serial)
{
    const struct record *record = &ledger->records[serial];
    bool may_have_finished = record->runs > 0 || record->may_be_cancelled ||
                             record->plan.after_count > 0 || record->plan.retries == 0;
    if (!ledger->is_pruned || !may_have_finished)
        violation(serial, "a task is lost: %s", weir_error_detail());
}
