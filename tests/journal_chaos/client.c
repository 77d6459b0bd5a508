#include "tests/journal_chaos/client.h"

#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/path.h"
#include "base/units.h"
#include "tests/journal_chaos/handle.h"

#define WAIT_NS (2 * MILLISECOND_NS)

enum { BATCH_MAX = 6, CAP_MAX = 6, RECENT = 32, SMALL_SIZE_MAX = 100, IDLE_PAUSE_US = 1000 };

enum kind { ONCE, RETRIED, OWN, VICTIM, URGENT, COMMAND_ONCE, COMMAND_RETRIED, COMMAND_VICTIM };

static const weir_queue_options kinds[] = {
    [ONCE] = {.class_name = "once"},
    [RETRIED] = {.class_name = "retried", .retries = 2},
    [OWN] = {.retries = 1},
    [VICTIM] = {.class_name = "victim", .needs = "licence=1", .preemptible = true, .priority = -1},
    [URGENT] = {.class_name = "urgent", .needs = "licence=1", .priority = 1},
    [COMMAND_ONCE] = {.class_name = "once"},
    [COMMAND_RETRIED] = {.class_name = "retried", .retries = 2},
    [COMMAND_VICTIM] = {.class_name = "victim", .needs = "licence=1", .preemptible = true},
};

static weir_queue *queues[COUNT_OF(kinds)];
static struct account *account;
static char own_class[CLASS_SIZE];
static unsigned seed;

static unsigned roll(unsigned sides)
{
    return rand_r(&seed) % sides;
}

// ---- Submitting ---------------------------------------------------------------------------------

static bool open_queue(enum kind kind)
{
    char program[PATH_MAX];
    char folder[PATH_MAX];
    char library[PATH_MAX];
    if (!path_resolve("/proc/self/exe", program) || !path_format(folder, "%s", program) ||
        !path_format(library, "%s/journal-chaos-tasks.so", dirname(folder)))
        abort();

    const char *command[] = {program, "task", NULL};
    weir_queue_options options = kinds[kind];
    options.size = sizeof options;
    options.class_name = options.class_name ?: own_class;
    options.detached = options.retry_failures = true;
    if (kind >= COMMAND_ONCE) {
        options.command = command;
    } else {
        options.library = library;
        options.function = "task_run_function";
        options.setup = "task_set_up";
    }
    return handle_check(weir_queue_open(handle, &options, &queues[kind]), "weir_queue_open");
}

// Any client's, and mostly a recent one. Returns 0 if the choice was not acknowledged.
static task_serial choose_task(void)
{
    task_serial last = ledger->last_serial;
    task_serial serial = last ? last - roll(roll(4) ? MIN(last, RECENT) : last) : 0;
    return ledger->records[serial].is_acknowledged ? serial : 0;
}

// What the tasks of one submission have in common.
static struct plan plan_submission(enum kind kind, task_serial first)
{
    struct plan plan = {.tag = (uint64_t)first << 32 | first,
                        .retries = kinds[kind].retries,
                        .is_command = kind >= COMMAND_ONCE,
                        .is_preemptible = kinds[kind].preemptible};
    for (unsigned tries = roll(4) ? 0 : 1 + roll(AFTER_MAX); tries > 0; tries--) {
        plan.after[plan.after_count] = choose_task();
        plan.after_count += plan.after[plan.after_count] != 0;
    }
    return plan;
}

// Commands linger more often, since they are what a killed pool leaves behind.
static struct iovec plan_task(task_serial serial, struct plan plan, unsigned char *input)
{
    static const enum behaviour odd[] = {FAIL, FAIL_AT_FIRST, CRASH_AT_FIRST, LINGER};
    plan.behaviour = roll(6) ? BEHAVE : odd[roll(COUNT_OF(odd))];
    if (plan.is_command && roll(3) == 0)
        plan.behaviour = LINGER;
    plan.size = sizeof serial + roll(roll(4) ? SMALL_SIZE_MAX : PAYLOAD_SIZE_MAX - sizeof serial);

    ledger->records[serial].plan = plan;
    ledger_write_input(serial, input);
    return (struct iovec){input, plan.size};
}

// Returns how many were acknowledged, or an error.
static int submit_planned(enum kind kind, const struct plan *plan, const struct iovec *inputs,
                          unsigned count, weir_task *ids)
{
    weir_task after[AFTER_MAX];
    for (int i = 0; i < plan->after_count; i++)
        after[i] = ledger->records[plan->after[i]].id;

    char tag[LINE_SIZE];
    snprintf(tag, sizeof tag, "%ju", (uintmax_t)plan->tag);
    const char *arguments[] = {tag, NULL};
    weir_task_options options = {.size = sizeof options,
                                 .tag = plan->tag,
                                 .priority = roll(8) ? 0 : 2,
                                 .arguments = plan->is_command ? arguments : NULL,
                                 .after = after,
                                 .after_count = plan->after_count};
    if (count > 1)
        return weir_submit_batch(queues[kind], inputs, count, &options, ids);
    return weir_submit_with(queues[kind], inputs->iov_base, inputs->iov_len, &options, ids) ?: 1;
}

static void submit(void)
{
    _Atomic task_serial *places[BATCH_MAX];
    unsigned count = 0;
    for (unsigned i = 0, wanted = roll(2) ? 1 : BATCH_MAX; i < WINDOW && count < wanted; i++)
        if (!account->window[i])
            places[count++] = &account->window[i];

    enum kind kind = roll(2) ? roll(OWN + 1) : roll(COUNT_OF(kinds));
    if (count == 0 || (!queues[kind] && !open_queue(kind)))
        return;

    static unsigned char bytes[BATCH_MAX][PAYLOAD_SIZE_MAX];
    struct iovec inputs[BATCH_MAX];
    task_serial first = ledger_add(count);
    struct plan plan = plan_submission(kind, first);
    for (unsigned i = 0; i < count; i++)
        inputs[i] = plan_task(first + i, plan, bytes[i]);

    weir_task ids[BATCH_MAX];
    int accepted = submit_planned(kind, &plan, inputs, count, ids);
    if (accepted == WEIR_ESTALE && plan.after_count > 0 && ledger->is_pruned)
        return;

    handle_check(accepted, "weir_submit");
    for (int i = 0; i < MIN(accepted, (int)count); i++) {
        ledger_acknowledge(first + i, ids[i]);
        *places[i] = first + i;
    }
}

// ---- Orders -------------------------------------------------------------------------------------

static void cancel(task_serial serial)
{
    struct record *record = &ledger->records[serial];
    record->may_be_cancelled = true;
    if (handle_check_task(weir_cancel(handle, record->id), "weir_cancel", serial))
        record->cancelled_in = record->cancelled_in ?: ledger->starts_begun;
}

static void withdraw(task_serial serial)
{
    struct record *record = &ledger->records[serial];
    record->may_be_cancelled = true;
    int error = weir_withdraw(handle, record->id);
    if (error != WEIR_ELATE && handle_check_task(error, "weir_withdraw", serial))
        record->is_withdrawn = true;
}

static void set_priority(task_serial serial)
{
    int error = weir_set_priority(handle, ledger->records[serial].id, (int)roll(4) - 1);
    if (error != WEIR_ELATE)
        handle_check_task(error, "weir_set_priority", serial);
}

static void set_cap(void)
{
    unsigned cap = roll(CAP_MAX + 1);
    account->possible_caps |= 1U << cap;
    if (handle_check(weir_set_cap(handle, own_class, cap ? (int)cap : WEIR_NO_CAP), "weir_set_cap"))
        account->possible_caps = 1U << cap;
}

// There is no journal to keep a cap in until a task has been acknowledged.
static void give_order(void)
{
    task_serial serial = choose_task();
    unsigned choice = roll(8);
    if (!serial)
        return;

    if (choice == 0)
        cancel(serial);
    else if (choice == 1)
        withdraw(serial);
    else if (choice == 2)
        set_cap();
    else if (choice < 5)
        set_priority(serial);
    else
        handle_collect(serial, 0);
}

// ---- The clients --------------------------------------------------------------------------------

// Waits for one task only, and returns whether any is left.
static bool collect(void)
{
    bool has_more = false;
    for (unsigned i = 0, start = roll(WINDOW); i < WINDOW; i++) {
        _Atomic task_serial *place = &account->window[(start + i) % WINDOW];
        if (!*place)
            continue;
        if (has_more || !handle_collect(*place, WAIT_NS)) {
            has_more = true;
            continue;
        }

        *place = 0;
        ledger->results++;
    }
    return has_more;
}

void client_run(int client, unsigned own_seed)
{
    seed = own_seed;
    account = &ledger->accounts[client];
    handle_name_class(client, own_class);

    for (;;) {
        handle_connect();
        handle_check_cap(client);
        memset(queues, 0, sizeof queues);

        while (!handle_is_closed()) {
            if (!ledger->is_closing) {
                submit();
                give_order();
            }
            if (!collect() && ledger->is_closing)
                return;

            // A wait may take 200 ms to notice that the pool has gone, and a request does not.
            if (ledger->is_closing)
                handle_report("status");
        }
    }
}

void client_stop_pool(bool drain, bool may_be_killed)
{
    handle_connect();
    if (weir_stop_and_keep(handle, drain) < 0 && !may_be_killed)
        violation(0, "weir_stop_and_keep: %s", weir_error_detail());
}

// A task has a code once it has finished.
static bool pool_is_idle(void)
{
    size_t index;
    const json_t *task;
    const json_t *tasks = handle_report("tasks");
    json_array_foreach(tasks, index, task)
        if (json_is_null(json_object_get(task, "code")))
            return false;
    return true;
}

// One more submission shows whether an id would be given again. The tasks that were never
// acknowledged must finish too, and those of them that have run are in the journal.
void client_audit(void)
{
    static struct account own;
    account = &own;
    handle_name_class(CLIENTS, own_class);
    handle_connect();
    submit();
    while (!pool_is_idle())
        usleep(IDLE_PAUSE_US);

    for (int client = 0; client < CLIENTS; client++)
        handle_check_cap(client);
    for (task_serial serial = 1; serial <= ledger->last_serial; serial++) {
        if (ledger->records[serial].id)
            handle_collect(serial, WEIR_FOREVER);
        ledger->audited = serial;
    }

    if (handle_is_closed())
        violation(0, "the pool ended during the audit");
}
