// The rules for a task's fate, as a table. Every state meets every event under every set of terms.
// The first row that matches says what must follow, and with no row nothing may change.
#include <stdio.h>

#include "shm/lifecycle.h"
#include "tests/support/support.h"

enum { LANE = 7, WORKER = 3, RETRIES = 2, LIMIT_NS = 1000, SAME = -1, EVENTS_OWN = -2 };

// What may be so of a case.
enum {
    HAS_RETRIES = 1 << 0,
    RETRIES_FAILURES = 1 << 1,
    IS_COMMAND = 1 << 2,
    HAS_LIMITS = 1 << 3,
    SIGNALLED = 1 << 4,
    HAS_RUN = 1 << 5,
    PAST_LIMIT = 1 << 6, // of the event's duration; for a signal, that it is SIGSTOP
    FACT_SETS = 1 << 7,
};

#define IS(value) (1U << (value))
#define ANY (~0U)
#define WAITING (IS(TASK_QUEUED) | IS(TASK_HELD))
#define AWAY (IS(TASK_RUNNING) | IS(TASK_SPILLED))
#define UNDECIDED (IS(0) | IS(STATUS_PREEMPTED))
#define CRASHES (IS(WEIR_CRASHED) | IS(WEIR_TIMED_OUT) | IS(WEIR_OUT_OF_MEMORY))

static const struct row {
    unsigned phases, statuses, events, event_statuses;
    unsigned with, without;
    enum task_phase phase;
    int status;
    unsigned retries_spent;
} rows[] = {
    // clang-format off
    // phase          its status            event               its status  with                without    next phase     status
    {WAITING,          ~UNDECIDED,           ANY,                ANY, 0,                         0,         TASK_FINISHED, SAME, 0},
    {IS(TASK_HELD),    ANY,                  IS(EVENT_READY),    ANY, 0,                         0,         TASK_QUEUED,   SAME, 0},
    {WAITING,          ANY,                  IS(EVENT_REJECT),   ANY, 0,                         0,         TASK_FINISHED, EVENTS_OWN, 0},
    {WAITING,          ANY,                  IS(EVENT_WITHDRAW), ANY, 0,                         0,         TASK_FINISHED, WEIR_CANCELLED, 0},
    {WAITING,          ANY,                  IS(EVENT_CANCEL),   ANY, 0,                         0,         TASK_FINISHED, WEIR_CANCELLED, 0},

    {IS(TASK_SPILLED), IS(WEIR_CANCELLED),   IS(EVENT_WAITED) | IS(EVENT_RETURNED) | IS(EVENT_LOST),
                                                                 ANY, 0,                         0,         TASK_FINISHED, WEIR_CANCELLED, 0},
    {WAITING | AWAY,   IS(0),                IS(EVENT_WAITED),   ANY, HAS_LIMITS | PAST_LIMIT,   HAS_RUN,   TASK_FINISHED, WEIR_MISSED_DEADLINE, 0},

    {IS(TASK_RUNNING), ANY,                  IS(EVENT_RAN),      ANY, HAS_LIMITS | PAST_LIMIT,   0,         TASK_ENDING,   WEIR_TIMED_OUT, 0},
    {IS(TASK_RUNNING), ANY,                  IS(EVENT_STOP),     ANY, 0,                         0,         TASK_ENDING,   EVENTS_OWN, 0},
    {IS(TASK_RUNNING) | IS(TASK_ENDING), ANY, IS(EVENT_CANCEL),  ANY, 0,                         0,         TASK_ENDING,   WEIR_CANCELLED, 0},
    {IS(TASK_SPILLED), ANY,                  IS(EVENT_CANCEL),   ANY, 0,                         0,         TASK_SPILLED,  WEIR_CANCELLED, 0},
    {IS(TASK_SPILLED), ANY,                  IS(EVENT_SIGNAL),   ANY, 0,                         0,         TASK_SPILLED,  SAME, 0},

    {IS(TASK_SPILLED), ANY,                  IS(EVENT_RETURNED), ANY, SIGNALLED,                 0,         TASK_FINISHED, WEIR_CANCELLED, 0},
    {AWAY,             ANY,                  IS(EVENT_RETURNED), ANY, 0,                         0,         TASK_HELD,     SAME, 0},

    {AWAY,             UNDECIDED,            IS(EVENT_ENDED),    IS(STATUS_PREEMPTED), 0,        SIGNALLED, TASK_HELD,     STATUS_PREEMPTED, 0},
    {AWAY,             ANY,                  IS(EVENT_ENDED),    IS(STATUS_PREEMPTED), 0,        0,         TASK_FINISHED, WEIR_CANCELLED, 0},
    {AWAY,             UNDECIDED,            IS(EVENT_ENDED),    CRASHES, HAS_RETRIES,           SIGNALLED, TASK_HELD,     0, 1},
    {AWAY,             ANY,                  IS(EVENT_ENDED),    CRASHES, HAS_RETRIES,           SIGNALLED, TASK_FINISHED, WEIR_CANCELLED, 0},
    {AWAY,             UNDECIDED,            IS(EVENT_ENDED),    IS(WEIR_FAILED), HAS_RETRIES | RETRIES_FAILURES, SIGNALLED, TASK_HELD, 0, 1},
    {AWAY,             ANY,                  IS(EVENT_ENDED),    IS(WEIR_FAILED), HAS_RETRIES | RETRIES_FAILURES, SIGNALLED, TASK_FINISHED, WEIR_CANCELLED, 0},
    {AWAY,             ANY,                  IS(EVENT_ENDED),    ANY, 0,                         0,         TASK_FINISHED, EVENTS_OWN, 0},
    {AWAY,             ANY,                  IS(EVENT_LOST),     ANY, HAS_RETRIES,               SIGNALLED, TASK_HELD,     0, 1},
    {AWAY,             ANY,                  IS(EVENT_LOST),     ANY, 0,                         0,         TASK_FINISHED, WEIR_CRASHED, 0},

    {IS(TASK_ENDING),  IS(WEIR_TIMED_OUT),   IS(EVENT_ENDED),    ANY, IS_COMMAND,                HAS_RETRIES, TASK_FINISHED, SAME, 0},
    {IS(TASK_ENDING),  IS(WEIR_TIMED_OUT),   IS(EVENT_ENDED),    ANY, IS_COMMAND | SIGNALLED,    0,         TASK_FINISHED, SAME, 0},
    {IS(TASK_ENDING),  IS(STATUS_PREEMPTED), IS(EVENT_LOST),     ANY, SIGNALLED,                 0,         TASK_FINISHED, WEIR_CANCELLED, 0},
    {IS(TASK_ENDING),  IS(STATUS_PREEMPTED), IS(EVENT_LOST),     ANY, 0,                         0,         TASK_HELD,     SAME, 0},
    {IS(TASK_ENDING),  CRASHES,              IS(EVENT_LOST),     ANY, HAS_RETRIES,               SIGNALLED, TASK_HELD,     0, 1},
    {IS(TASK_ENDING),  ANY,                  IS(EVENT_LOST),     ANY, 0,                         0,         TASK_FINISHED, SAME, 0},
    // clang-format on
};

// The statuses that a task can have in each phase.
static const unsigned possible[] = {
    [TASK_FREE] = IS(0),
    [TASK_DRAFT] = IS(0),
    [TASK_QUEUED] = UNDECIDED,
    [TASK_HELD] = ANY,
    [TASK_RUNNING] = UNDECIDED,
    [TASK_ENDING] = IS(WEIR_CANCELLED) | IS(WEIR_TIMED_OUT) | IS(WEIR_OUT_OF_MEMORY) |
                    IS(WEIR_DEADLOCKED) | IS(STATUS_PREEMPTED),
    [TASK_SPILLED] = UNDECIDED | IS(WEIR_CANCELLED),
    [TASK_FINISHED] = ~UNDECIDED,
};

struct trial {
    union task_state state;
    enum task_event_kind kind;
    int event_status;
    unsigned facts;
};

static struct task_event event_of(const struct trial *trial)
{
    bool is_past = trial->facts & PAST_LIMIT;
    struct task_event event = {
        .kind = trial->kind,
        .was_signalled = trial->facts & SIGNALLED && trial->state.phase != TASK_SPILLED,
        .status = trial->event_status,
    };

    if (trial->kind == EVENT_READY)
        event.lane = LANE;
    if (trial->kind == EVENT_WAITED) // a task may start at its deadline
        event.duration_ns = LIMIT_NS + is_past;
    if (trial->kind == EVENT_RAN)
        event.duration_ns = LIMIT_NS - !is_past;
    if (trial->kind == EVENT_SIGNAL)
        event.signal = is_past ? SIGSTOP : SIGUSR1;
    return event;
}

static const struct row *find_row(const struct trial *trial)
{
    for (const struct row *row = rows; row < rows + COUNT_OF(rows); row++)
        if (row->phases & IS(trial->state.phase) && row->statuses & IS(trial->state.status) &&
            row->events & IS(trial->kind) && row->event_statuses & IS(trial->event_status) &&
            (trial->facts & row->with) == row->with && !(trial->facts & row->without))
            return row;
    return NULL;
}

static union task_state expected_after(const struct trial *trial, const struct row *row)
{
    union task_state state = trial->state;
    bool keeps_owner = row->phase == TASK_ENDING || row->phase == TASK_SPILLED;
    state.owner = row->phase == TASK_QUEUED ? LANE : keeps_owner ? state.owner : 0;
    if (row->phase == TASK_SPILLED && trial->kind == EVENT_SIGNAL && !(trial->facts & PAST_LIMIT))
        state.owner = 1;

    state.phase = row->phase;
    state.retries += row->retries_spent;
    if (row->status != SAME)
        state.status = row->status == EVENTS_OWN ? trial->event_status : row->status;
    return state;
}

static void try(struct trial trial, unsigned uses[COUNT_OF(rows)])
{
    unsigned facts = trial.facts;
    trial.state.retries = facts & HAS_RUN ? RETRIES : 0;
    if (trial.state.phase == TASK_SPILLED)
        trial.state.owner = (facts & SIGNALLED) != 0;

    struct queue_terms terms = {
        .retries = (int)trial.state.retries + ((facts & HAS_RETRIES) != 0),
        .retry_failures = (facts & RETRIES_FAILURES) != 0,
        .is_command = (facts & IS_COMMAND) != 0,
        .timeout_ns = facts & HAS_LIMITS ? LIMIT_NS : 0,
        .deadline_ns = facts & HAS_LIMITS ? LIMIT_NS : 0,
    };

    const struct row *row = find_row(&trial);
    union task_state expected = row ? expected_after(&trial, row) : trial.state;
    union task_state actual = lifecycle_next(trial.state, &terms, event_of(&trial));
    if (actual.word != expected.word)
        fail_msg("phase %d, status %d, event %d with status %d, facts %#x: %#lx, not %#lx",
                 (int)trial.state.phase, (int)trial.state.status, trial.kind, trial.event_status,
                 facts, actual.word, expected.word);
    if (row)
        uses[row - rows]++;
}

static void try_every_event(union task_state state, unsigned uses[COUNT_OF(rows)])
{
    for (int kind = 0; kind < EVENT_KINDS; kind++)
        for (int status = 1; status <= STATUS_PREEMPTED; status++)
            for (unsigned facts = 0; facts < FACT_SETS; facts++)
                try((struct trial){state, kind, status, facts}, uses);
}

TEST(lifecycle_follows_the_table_for_every_state_event_and_set_of_terms)
{
    unsigned uses[COUNT_OF(rows)] = {0};
    for (unsigned phase = 0; phase < COUNT_OF(possible); phase++) {
        union task_state state = {.phase = phase, .generation = 12345};
        state.owner = task_is_with_worker(state, 0) || phase == TASK_QUEUED ? WORKER : 0;
        for (unsigned status = 0; status <= STATUS_PREEMPTED; status++) {
            state.status = status;
            if (possible[phase] & IS(status))
                try_every_event(state, uses);
        }
    }

    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (uses[i] == 0)
            fail_msg("no case came to row %zu", i);
}
